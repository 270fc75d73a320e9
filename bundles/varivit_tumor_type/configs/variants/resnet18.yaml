# MONAI's 3D ResNet-18, with every tumour in a crop of 96 mm.
crop_sizes: [96]
size_thresholds: []
network_def:
  _target_: lesionkit.comparisons.monai_networks.resnet18
  classes: "@classes"
  sequences: "@sequences"
  max_side: "@max_side"
  width: "@width"
