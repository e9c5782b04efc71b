"""One module for each `kind` of conf/attack: its settings, its traits, and the searches that it is made of."""
