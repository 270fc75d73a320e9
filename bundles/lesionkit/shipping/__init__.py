"""Using and publishing a trained model."""
