"""The topics that the node publishes for each frame."""
