"""A study's files, and what made them."""
