defaults:
  - images@_here_
  - _self_

crop: 0.04  # these are centred already
eps:
  Linf: [0.1, 0.2, 0.3]
  L2: [1.0, 2.0, 3.0]
train_eps: 0.1
