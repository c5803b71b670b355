"""The phases of training."""
