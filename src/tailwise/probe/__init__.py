"""The default learner, which works on any embeddings."""
