"""A study as a Ray job: `commands` runs on the user's machine, `job` and `courier` on the head."""
