"""The errors that anchorlens raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class TooFewSamples(UserError):
    """There are not enough right or wrong responses to fit a probe."""


class TooLong(UserError):
    """A prompt and its response do not fit the model."""


class NeedsFastPath(UserError):
    """The model runs on the slow path, which cannot edit attention in this way."""


@contextmanager
def explained_disk_errors(folder: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Could not write to {folder}: {error}. Free some space or mend the permissions, and repeat the "
            "command: what was finished is kept."
        ) from error
