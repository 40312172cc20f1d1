"""Optimisers, which also work in any torch loop."""
