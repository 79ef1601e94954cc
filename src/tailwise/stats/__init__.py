"""Statistics on labels and predictions: arrays in, records out, and no files."""
