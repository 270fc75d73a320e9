# A learned table of relative positions in attention, resized by interpolation.
network_def::_target_: lesionkit.comparisons.positions.RelativeViT
