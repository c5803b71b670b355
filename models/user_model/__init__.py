"""What it takes to run a model of the user's as a learner."""
