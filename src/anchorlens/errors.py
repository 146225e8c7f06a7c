"""The errors that anchorlens raises on purpose."""


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class TooFewSamples(UserError):
    """There are not enough right or wrong responses to fit a probe."""
