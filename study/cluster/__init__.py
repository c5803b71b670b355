"""A study as a Ray job: `commands` runs on the user's machine, and the jobs on the head."""
