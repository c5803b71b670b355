"""The user's data sets: their files, and their split into training, fit and test."""
