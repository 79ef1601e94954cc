"""One module per group of commands; each has a register(app) function and imports torch late."""
