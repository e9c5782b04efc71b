# @package _global_
# FC against ANFIS on the bundled sample: offline, and just large enough for a verdict.
defaults:
  - override /dataset: sample
  - override /attack: pgd

eps: [0.05]  # the paper's 0.1 to 0.3 leave nothing standing
train:
  epochs: 3
eval:
  images: 50
  curve_images: 25

hydra:
  sweeper:
    params:
      seed: 0,1,2
      head: fc,anfis
