"""Conversion of a float32 graph to a lower precision."""
