defaults:
  - base/small_grey@_here_
  - _self_

name: fashion_mnist
