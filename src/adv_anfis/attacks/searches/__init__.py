"""Ways to look for adversarial examples. They propose candidates; only the judge calls one adversarial."""
