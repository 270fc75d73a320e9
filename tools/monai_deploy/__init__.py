"""The MONAI Deploy app of the three classifiers. `start` runs it."""
