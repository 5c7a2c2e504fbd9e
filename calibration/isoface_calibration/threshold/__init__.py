"""Fit a pack's score calibration to labeled faces."""
