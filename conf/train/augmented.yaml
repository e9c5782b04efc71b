defaults:
  - standard
  - _self_

name: augmented
epochs: 60
optimizer: sgd
learning_rate: 0.1
weight_decay: 0.0005
schedule: one_cycle
crop: 0.125
flip: ${dataset.allows_flip}
validation_fraction: 0.02
