"""The error that users are meant to see."""


class RarebirdError(Exception):
    """Input that can't be used. The message says what, where, and what to do."""


def require(holds: bool, option: str, value: object, allowed: str) -> None:
    if not holds:
        raise RarebirdError(f"{option} must be {allowed}, not {value!r}.")


def require_within(option: str, value: float | None, least: float, most: float) -> None:
    require(value is None or least <= value <= most, option, value, f"from {least} to {most}")
