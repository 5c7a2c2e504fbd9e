"""Face identification: alignment, embedding, matching, decision and reference adaptation."""
