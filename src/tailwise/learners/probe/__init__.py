"""Linear heads on fixed embeddings."""
