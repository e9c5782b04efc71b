"""Networks from features to logits: one module for each `kind` of conf/head."""
