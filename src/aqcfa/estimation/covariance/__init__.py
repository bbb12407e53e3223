"""Fits to covariances or correlations: dwls, uls, wls and ml."""
