# @package _global_
# Does the head matter once a model is hardened?
defaults:
  - override /dataset: mnist
  - override /attack: strong

eval:
  images: 1000

hydra:
  sweeper:
    params:
      seed: 0,1,2
      train: standard,augmented,adversarial,trades
      head: fc,anfis
