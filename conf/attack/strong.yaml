# As strong as AutoAttack in a fraction of its time, and not fooled by masked gradients.
strong:
  kind: strong
