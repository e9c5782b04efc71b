"""One training loop, and the recipes and losses that plug into it."""
