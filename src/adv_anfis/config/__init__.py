"""Typed, validated settings. Their values live in conf/; no DictConfig travels past this package."""
