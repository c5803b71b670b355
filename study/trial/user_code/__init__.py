"""The loading and running of the user's models and tasks."""
