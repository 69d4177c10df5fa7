"""The error of a service that is not the user's doing."""


class ServiceError(RuntimeError):
    """A part of the service did not start, cannot be reached, or could not do what was asked."""
