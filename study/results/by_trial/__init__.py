"""What each trial's record shows: its measured columns, its verdict and its cause."""
