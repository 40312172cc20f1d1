"""A run: its stages, and the folder that they fill."""
