"""Masks as viewers export them: segments with names, contours, channels and marked points."""
