# @package _global_
# FC against ANFIS on the bundled sample: offline, and quick on an old laptop. Add seed=0,1,2 for a verdict.
defaults:
  - override /dataset: sample

eps: [0.03, 0.1]  # the paper's 0.2 and 0.3 leave nothing standing
train:
  epochs: 4
eval:
  images: 100

hydra:
  sweeper:
    params:
      head: fc,anfis
