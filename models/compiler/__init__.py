"""Compiling kernels that are written in Python, for this machine's processor."""
