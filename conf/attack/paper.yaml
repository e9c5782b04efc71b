defaults:
  - pgd
  - square
