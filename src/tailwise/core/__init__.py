"""Records, settings and plumbing that every other folder shares."""
