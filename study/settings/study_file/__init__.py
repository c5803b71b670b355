"""Reading a study file and its overrides into checked cells."""
