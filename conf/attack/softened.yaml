# PGD whose gradients pass through softened firing.
softened:
  kind: softened
  steps: 100
  alpha_divisor: 35
