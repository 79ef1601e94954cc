"""What feeds a training step: pixels or cached features."""
