"""Measurements of speed and of search."""
