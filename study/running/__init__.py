"""Running a study, which `run.py` shows from top to bottom, and testing its learners again."""
