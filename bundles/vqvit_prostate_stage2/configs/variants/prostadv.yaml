# Training on DDN adversarial examples. Give it after a network's overlay.
objective:
  _target_: lesionkit.comparisons.adversarial.AdversarialObjective
  network: "@network"
