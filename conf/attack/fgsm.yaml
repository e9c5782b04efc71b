# The fast gradient sign method: one step of length eps.
fgsm:
  kind: fgsm
