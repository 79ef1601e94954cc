"""The saved classifier."""
