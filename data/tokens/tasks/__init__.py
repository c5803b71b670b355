"""The built-in token tasks, one in each file."""
