"""The results folder, and every number that follows from it. Nothing here loads torch."""
