"""From files to crops: read, locate, crop, cache."""
