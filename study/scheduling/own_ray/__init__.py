"""A Ray that we start ourselves: on one machine, or as the head and workers of a SLURM study."""
