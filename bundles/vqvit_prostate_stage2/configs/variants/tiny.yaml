# A small network on coarse crops, which learns the phantoms on two CPU cores in under a minute. Give it last.
crop_size: 16
crop_depth: 3
voxel_mm: 2.0
slice_mm: 3.0
channels: [8, 16, 32]
codes: 32
width: 32
depth: 2
heads: 2
epochs: 50
learning_rate: 1.5e-3
