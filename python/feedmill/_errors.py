"""Feedmill's exceptions and its warning."""


class Error(Exception):
    """The base of Feedmill's errors. The message holds all that the attributes do."""

    __module__ = "feedmill"

    cause: str | None = None
    """What is wrong, without the place."""
    step: str | None = None
    """The step that met it."""
    path: str | None = None
    """The file."""
    line: int | None = None
    """The line or record, from 1."""


class RecipeError(Error):
    """A mistake in a recipe or a call."""

    __module__ = "feedmill"


class DataError(Error):
    """Data that is wrong or cannot be read."""

    __module__ = "feedmill"


class StateError(Error):
    """A saved state that does not fit the pipeline."""

    __module__ = "feedmill"


class FeedmillWarning(UserWarning):
    """The run goes on, but is probably not what was meant."""

    __module__ = "feedmill"
