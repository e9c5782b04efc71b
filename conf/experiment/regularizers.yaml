# @package _global_
# Does regularising the rules help? One change at a time.
defaults:
  - override /dataset: fashion_mnist

eps: [0.01, 0.03, 0.1]
eval:
  images: 1000

hydra:
  sweeper:
    params:
      seed: 0,1,2
      variants: |
        head=fc,anfis
        head=anfis head.balance=0,1
        head=anfis head.separation=0.1,1
        head=anfis head.width_floor=1,10
        head=anfis head.agreement=0.1,1
