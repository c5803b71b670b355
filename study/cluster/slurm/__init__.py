"""A study as SLURM jobs: one for the driver and Ray's head, which asks for the workers' jobs."""
