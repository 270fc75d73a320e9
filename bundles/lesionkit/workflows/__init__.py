"""The run ids of the bundles. Each is a function that a config names as a `_target_`."""
