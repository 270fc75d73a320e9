"""Gradient descent, on MONAI's Ignite engines."""
