defaults:
  - augmented
  - _self_

name: adversarial
loss: adversarial
adversary:
  eps: ${dataset.train_eps}
  steps: 10  # 1 is the fast single-step recipe
  warmup: 0.4  # share of the training over which eps grows from 0
