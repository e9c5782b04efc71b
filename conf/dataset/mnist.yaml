defaults:
  - base/small_grey@_here_
  - _self_

name: mnist
allows_flip: false
train_eps: 0.3
