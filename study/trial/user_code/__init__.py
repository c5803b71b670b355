"""Loading and running the user's own models and tasks."""
