"""Parsing and evaluation of the expression language."""
