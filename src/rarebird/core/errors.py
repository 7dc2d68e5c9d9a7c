"""The one error that users are meant to see."""


class RarebirdError(Exception):
    """Input that can't be used. The message says what, where, and what to do."""
