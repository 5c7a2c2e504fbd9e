"""Builds the default shape model and its square layout from the London Set."""
