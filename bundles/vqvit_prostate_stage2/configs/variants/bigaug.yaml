# Stacked changes of quality, appearance and shape. Give it after a network's overlay.
augmentation:
  _target_: lesionkit.comparisons.bigaug.BigAug
