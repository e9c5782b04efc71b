# For randomised models: PGD on the mean gradient of several draws.
eot:
  kind: eot
  steps: 50
  alpha_divisor: 10
  samples: 16
