# @package _global_
# Which memberships, t-norm, consequents and start? One change at a time.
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
        head=fc,dcnfis
        head=anfis head.membership=gaussian,bell,laplacian
        head=anfis head.t_norm=mean,minimum
        head=anfis head.order=0
        head=anfis head.init=kmeans
