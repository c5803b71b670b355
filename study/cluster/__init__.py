"""A study as a Ray job, or in `slurm/` as SLURM jobs. `commands` runs on the user's machine."""
