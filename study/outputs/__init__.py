"""Bringing a study's tables, report and MLflow runs up to date with its records."""
