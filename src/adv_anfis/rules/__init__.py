"""What a fuzzy head has learned."""
