square:
  kind: square
  queries: 1000
  restarts: 1
  p_init: 0.8
  loss: margin
  rescale_schedule: true
