"""From model text to a table of parameters, and the links."""
