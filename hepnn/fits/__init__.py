"""Histograms and a pyhf workspace from a finished run."""
