"""From scans as a hospital exports them to scans that can be cropped: in line, and with or without the skull."""
