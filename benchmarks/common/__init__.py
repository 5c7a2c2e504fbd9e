"""Baselines, clips and timing that the benchmark scripts share."""
