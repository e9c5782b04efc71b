defaults:
  - adversarial
  - _self_

name: trades
loss: trades
adversary:
  beta: 6.0  # weight of the robust term
