"""Estimators: each takes a model, a sample and options, and returns a `Solution`."""
