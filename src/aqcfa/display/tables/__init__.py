"""One kind of table, and its formats."""
