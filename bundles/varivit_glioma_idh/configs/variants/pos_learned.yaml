# A learned position table for the largest crop, resized trilinearly.
network_def::positions:
  _target_: lesionkit.comparisons.positions.Interpolated
  grid: $@max_side // @patch_size
  width: "@width"
  learned: true
