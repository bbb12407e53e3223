"""Run a user's function in a child process, with a timeout and a check of its source."""
