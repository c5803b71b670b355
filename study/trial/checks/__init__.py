"""The rules that the user's models and tasks must keep, or their errors would mean nothing."""
