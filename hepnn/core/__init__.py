"""Errors, registries, columns and the chunk of events."""
