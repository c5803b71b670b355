"""Levenberg-Marquardt in float64, for the exact finish and the search for the worst exact fit."""
