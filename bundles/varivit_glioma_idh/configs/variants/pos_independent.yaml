# A separate fixed position table for each crop size.
network_def::positions:
  _target_: lesionkit.comparisons.positions.Independent
  grid: $@max_side // @patch_size
  width: "@width"
