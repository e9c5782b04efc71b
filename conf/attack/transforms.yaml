# Examples that stay adversarial under small random shifts, rotations and noise.
transforms:
  kind: transforms
  steps: 50
  alpha_divisor: 10
  samples: 8
  shift: 0.05  # as a share of the side
  rotation: 10.0  # degrees
  noise: 0.02  # standard deviation
