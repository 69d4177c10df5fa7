"""Errors of the service. Each kind of bad input has its own status code."""

from codes_core.errors import InputError


class ServiceError(RuntimeError):
    """A part of the service did not start, cannot be reached, or could not do what was asked."""


class NotFound(InputError):
    """No such dataset, tuning, study or trial."""


class Conflict(InputError):
    """The request does not fit the present state."""


class TooMany(InputError):
    """The queue is full."""
