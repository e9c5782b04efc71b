# Attacks the explanation: keeps the label and changes the winning rule.
rule_flip:
  kind: rule_flip
  steps: 100
  alpha_divisor: 35
