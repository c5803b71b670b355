"""Running a study: finding the trials that are due, having them run, and writing the outputs."""
