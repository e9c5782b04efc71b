# The textbook head, with none of the care that keeps the rules in use.
defaults:
  - anfis
  - _self_

name: anfis_plain
normalize_premises: false
variance_floor: 0.0
centre_spread: 1.0
width: 1.0
balance: 0.0
sharpness: 0.0
