# The weights start from as many epochs of solving jigsaw puzzles, on the training split alone.
# Give it after a network's overlay.
pretraining:
  classes:
    _target_: lesionkit.comparisons.jigsaw.order_names
  objective:
    _target_: lesionkit.comparisons.jigsaw.JigsawObjective
    device: "@device"
