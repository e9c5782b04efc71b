# @package _global_
# FC against ANFIS on the bundled sample: offline, and quick on a laptop.
defaults:
  - override /dataset: sample

eps: [0.01, 0.03, 0.1]  # the paper's 0.2 and 0.3 leave nothing standing
train:
  epochs: 5
eval:
  images: 100

hydra:
  sweeper:
    params:
      seed: 0,1,2
      head: fc,anfis
