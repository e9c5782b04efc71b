pgd:
  kind: pgd
  steps: null  # null is 100 under protocol=pixel (crossing the ball takes 70) and 40 under normalized
  alpha_divisor: 35  # the step size is eps divided by this
  random_start: true
  restarts: 1  # each further one attacks what is left, from another random start
