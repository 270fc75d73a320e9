# Measurements, a frozen pretrained encoder and the covariates, under a regularised linear model. It has no epochs.
learner:
  _target_: lesionkit.learners.features.learner.FeatureLearner
  encoder: "@encoder"
  cache_dir: "@cache_dir"
  device: "@device"
  inapplicable: {initial_model: "@initial_model", flip_averaging: "@flip_averaging"}
preprocessing:
  _target_: Compose
  transforms:
    - _target_: lesionkit.imaging.loading.LoadImagesd
      keys: "@sequences"
    - _target_: lesionkit.imaging.features.crop.CropForFeaturesd
      keys: "@sequences"
      from_masks: "$@assembly.has_masks"
      optional: "@optional_sequences"
      fixed_ranges: "@fixed_ranges"
uses_stage1: false
