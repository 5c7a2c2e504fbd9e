"""Building and reading data sets of square texture maps (Danner et al., 2020)."""
