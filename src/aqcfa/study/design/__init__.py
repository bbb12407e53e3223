"""From a config to conditions and methods."""
