"""What a network is trained to do, one task in each file."""
