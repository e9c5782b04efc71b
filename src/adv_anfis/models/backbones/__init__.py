"""Networks from normalised images to features: one module for each `kind` of conf/model."""
