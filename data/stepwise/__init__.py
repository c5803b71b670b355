"""Tasks in which each step applies an operation to the label before it."""
