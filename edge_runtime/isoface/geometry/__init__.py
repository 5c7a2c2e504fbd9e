"""Camera model, head pose, 3D shape model and shape fitting."""
