"""The user's code and files that a study refers to, with their digests."""
