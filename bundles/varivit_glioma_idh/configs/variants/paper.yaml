# The paper's method, without our changes.
percentiles: [0, 100]  # Minimum to maximum: one hot voxel flattens the crop.
calibration: false
operating_point: argmax
