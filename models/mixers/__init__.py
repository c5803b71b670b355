"""The mixers: each family's causal map from tokens to hidden states, and its kernels."""
