"""The Monte Carlo study: design, simulation, fitting, storage and summaries."""
