"""Multi-face tracking: association, verification and the scheduling of per-frame work."""
