"""A MONAI Label app that serves and trains the bundles."""
