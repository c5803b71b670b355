"""Measurements of speed and of search. docs/performance.md and docs/search.md hold the results."""
