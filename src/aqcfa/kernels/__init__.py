"""The compiled likelihood: arrays in, arrays out. docs/method.md derives it in these names."""
