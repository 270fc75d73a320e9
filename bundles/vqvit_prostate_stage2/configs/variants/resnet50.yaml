# MONAI's 3D ResNet-50 on the crops. It needs no stage 1.
uses_stage1: false
epochs: 100
learning_rate: 1.0e-3
warmup: 0.0
cosine_decay: false
weight_decay: 0.01
decoupled_decay: false  # Adam with L2 decay, not AdamW.
network_def:
  _target_: lesionkit.comparisons.monai_networks.resnet50
  classes: "@classes"
  sequences: "@sequences"
  shape: "@crop_shape"
  width: "@width"
