"""Judging a model: predictions, calibration, scores and their intervals."""
