"""How well each method did, with Monte Carlo errors."""
