"""From a dataset to trained networks and their description."""
