"""The checks and estimates that come before a run."""
