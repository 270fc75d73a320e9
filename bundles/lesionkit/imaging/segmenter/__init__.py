"""Drawing a missing mask with a MONAI segmentation bundle."""
