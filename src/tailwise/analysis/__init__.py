"""Answers computed from predictions: arrays in, records out."""
