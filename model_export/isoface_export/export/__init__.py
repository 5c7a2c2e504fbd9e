"""Conversion of a pack to a validated, deployable pack."""
