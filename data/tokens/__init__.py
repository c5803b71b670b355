"""Tasks on integer tokens, one in each file. They are scored by exact match, length by length."""
