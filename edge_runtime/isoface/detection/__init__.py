"""Face detection, landmarks and optical flow."""
