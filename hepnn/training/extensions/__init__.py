"""Additions to a training, one in each file."""
