# One rule per class.
kind: dcnfis
name: dcnfis
variance_floor: 1.0  # as in anfis
