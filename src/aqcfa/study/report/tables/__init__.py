"""The tables of the report, laid out wide."""
