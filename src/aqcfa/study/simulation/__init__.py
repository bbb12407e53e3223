"""Draw the data sets, and fit them."""
