"""The networks and methods that the two papers compare themselves with. Overlays name them; the bundles do not."""
