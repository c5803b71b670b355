"""Searches: plans that ask for trials and read their results.

A search keeps no state of its own. Each cell's proposals follow from its seed and the results so
far, so running it again walks through its records and carries on where they end.
"""
