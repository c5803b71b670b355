"""What the seeds of a cell show together, and how cells compare."""
