"""What the `features` overlay reads from the scans: measurements, and slices through the lesion."""
