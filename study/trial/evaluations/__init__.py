"""Measuring learners, by the evaluations that their task declares."""
