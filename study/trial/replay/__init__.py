"""Recording a training step once, and playing it again at a fraction of the cost."""
