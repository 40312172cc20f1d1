"""A run's checks and its HTML page, and comparisons of runs."""
