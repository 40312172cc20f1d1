"""Events that hepnn makes itself: toy decays, uniform numbers and Pythia."""
