"""Thin adapters over torchattacks and AutoAttack. They propose candidates; only the judge calls one adversarial."""
