"""Keeping secrets and private paths out of messages and stored files."""
