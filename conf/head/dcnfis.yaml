# One rule per class.
kind: dcnfis
name: dcnfis
