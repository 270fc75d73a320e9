# The paper's method, without our changes. Train stage 1 with its own paper overlay.
percentiles: [0, 100]  # Minimum to maximum.
allow_collapsed_codebook: true
calibration: false
operating_point: argmax
