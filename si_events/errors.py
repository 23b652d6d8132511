"""Errors of the wire. Each message names the cause."""


class WireError(ValueError):
    """Bytes or JSON that are not the message they should be."""


class TruncatedError(WireError):
    """A stream ends inside a record. `remainder` holds what there is of it."""

    def __init__(self, message: str, remainder: bytes) -> None:
        super().__init__(message)
        self.remainder = remainder


class LifecycleError(ValueError):
    """A producer was asked for a change that a scheduler could not make."""


class DeliveryError(Exception):
    """A sink could not deliver its events. It still holds them."""
