# The paper's method, without our changes. Train stage 1 with its own paper overlay.
percentiles: [0, 100]  # Minimum to maximum.
unit_scale: false  # Codes go in as they are, and all weights start at a spread of 0.02.
look_at_center: false
allow_collapsed_codebook: true
calibration: false
operating_point: argmax
