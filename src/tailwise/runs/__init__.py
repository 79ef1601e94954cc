"""The run folder: who may write to it, and what it holds beside the model."""
