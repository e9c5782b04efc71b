# PGD beside everything that aims at the rules.
defaults:
  - pgd
  - softened
  - steering
  - rule_flip
