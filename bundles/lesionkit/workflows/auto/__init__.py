"""The run id `auto`: the best model that fits `minutes`."""
