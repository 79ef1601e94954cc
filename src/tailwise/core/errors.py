"""Errors that the user can act on."""


class UserError(ValueError):
    """The input or the options are at fault. The command prints the message alone and exits with status 2."""


class TrainingError(RuntimeError):
    """Training cannot go on. The command prints the message alone and exits with status 1."""


class UnavailableWeights(UserError):
    """A pretrained network is not on this machine, and could not be downloaded."""
