"""The short trials that check and measure a study before it starts."""
