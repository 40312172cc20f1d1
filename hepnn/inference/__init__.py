"""Scoring events with a trained model."""
