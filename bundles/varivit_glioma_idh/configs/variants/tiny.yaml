# A small network on coarse crops, which learns the phantoms on two CPU cores in under a minute. Give it last.
voxel_mm: 4.0
patch_size: 4
width: 48
depth: 2
heads: 3
epochs: 60
learning_rate: 2.0e-3
warmup: 0.1
