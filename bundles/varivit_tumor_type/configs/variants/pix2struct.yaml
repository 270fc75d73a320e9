# Pix2Struct's vision encoder in 3D: each crop is rescaled to fill at most 216 patches.
network_def:
  _target_: lesionkit.comparisons.pix2struct.Pix2Struct
  classes: "@classes"
  sequences: "@sequences"
  max_side: "@max_side"
  patch_size: "@patch_size"
  width: "@width"
  depth: "@depth"
  heads: "@heads"
  mlp_ratio: "@mlp_ratio"
