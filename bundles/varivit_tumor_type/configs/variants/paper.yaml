# The paper's method, without our changes.
percentiles: [0, 100]  # Minimum to maximum: one hot voxel flattens the crop.
calibration: false
operating_point: argmax
min_extent_classes: [metastasis]  # Only small metastases are left out, so that every small lesion is a glioma.
