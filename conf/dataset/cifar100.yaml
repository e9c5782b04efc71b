defaults:
  - base/images@_here_
  - _self_

name: cifar100
