"""The workflow file: its schema, and how it is loaded."""
