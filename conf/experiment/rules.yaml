# @package _global_
# How many rules? FC and an MLP of equal size are the controls.
defaults:
  - override /dataset: fashion_mnist

eps: [0.01, 0.03, 0.1]
eval:
  images: 1000

hydra:
  sweeper:
    params:
      seed: 0,1,2
      head: fc,anfis,mlp
      head.rules: 1,5,20,50,200
