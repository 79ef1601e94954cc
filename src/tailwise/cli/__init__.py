"""The tailwise command."""
