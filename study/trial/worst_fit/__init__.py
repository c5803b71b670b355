"""The exact fits other than the one that training found."""
