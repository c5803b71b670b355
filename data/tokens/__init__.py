"""Tasks on integer tokens. They are scored by exact match, length by length."""
