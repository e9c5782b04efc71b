# APGD on cross-entropy, which sets its own step size.
apgd:
  kind: apgd
  steps: 100
  restarts: 1
