"""The study's results, laid out for reading."""
