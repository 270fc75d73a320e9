"""Ways to fit a model to a training split."""
