"""Records, settings and plumbing that every other folder shares."""

VERSION = "0.1.0"
