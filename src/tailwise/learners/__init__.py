"""The ways to learn a classifier, behind one interface, and the one place that compares and calibrates them."""
