"""Images, video sources and annotated output."""
