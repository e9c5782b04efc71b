# Steers the image into a rule whose consequent favours a wrong class.
steering:
  kind: steering
  steps: 100
  alpha_divisor: 35
