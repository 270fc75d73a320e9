"""One trainer for every bundle, on MONAI's Ignite engines."""
