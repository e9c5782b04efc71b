# PGD on other stored runs of the same data set.
transfer:
  kind: transfer
  steps: 20
  alpha_divisor: 8
  sources: "*"  # a pattern for their folders, such as "*/vgg-*"
