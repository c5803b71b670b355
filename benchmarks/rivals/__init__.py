"""The same training as others would write it, in eager torch, under torch.compile and in JAX."""
