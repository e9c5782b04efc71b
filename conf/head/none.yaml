# For a model that gives logits by itself.
kind: none
name: none
