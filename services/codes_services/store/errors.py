"""Requests that the stored state cannot answer."""

from codes_core.errors import InputError


class NotFound(InputError):
    """No such dataset, tuning, study or trial."""


class Conflict(InputError):
    """The request does not fit the present state."""


class TooMany(InputError):
    """The queue is full."""
