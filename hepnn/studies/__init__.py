"""What serves only the example studies: toy detectors, and the study of network sizes."""
