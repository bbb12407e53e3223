"""From a table of answers to coded response patterns."""
