"""Results for a terminal, a notebook or a file."""
