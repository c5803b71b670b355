"""What the figures share: their layout, scales, lines and colours."""
