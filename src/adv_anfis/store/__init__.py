"""The results folder. Nothing here imports torch."""
