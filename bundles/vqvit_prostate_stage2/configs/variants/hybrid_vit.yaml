# ResNet-26, then 12 transformer layers of 8 heads, on the crops. It needs no stage 1.
uses_stage1: false
depth: 12
mlp_ratio: 4.0
learning_rate: 1.0e-3
warmup: 0.05
network_def:
  _target_: lesionkit.comparisons.monai_networks.HybridVit
  classes: "@classes"
  channels: $len(@sequences)
  shape: "@crop_shape"
  width: "@width"
  depth: "@depth"
  heads: "@heads"
  mlp_ratio: "@mlp_ratio"
