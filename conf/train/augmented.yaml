defaults:
  - standard
  - _self_

name: augmented
epochs: 60
weight_decay: 0.1
schedule: one_cycle
crop: ${dataset.crop}
flip: ${dataset.allows_flip}
validation_fraction: 0.02
