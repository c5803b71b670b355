"""The mathematics of the exact finish: one learner's residuals, and steps that shrink them."""
