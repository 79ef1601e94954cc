"""The labeling page: its tables, the head that learns from them, the choice of images, and the local server."""
