# @package _global_
# One worker per GPU of this machine, or else per core. hydra.launcher.n_jobs sets another number.
defaults:
  - override /hydra/launcher: joblib

hydra:
  launcher:
    batch_size: 1
