"""Argument parsing and display."""

from hepnn.cli.commands import main

__all__ = ["main"]
