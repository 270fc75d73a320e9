"""Running a network on batches of crops: devices, loaders, the evaluator and ranks."""
