"""Deciding which stored trials and checkpoints serve a study."""
