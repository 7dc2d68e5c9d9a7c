"""Options that are a list in Python, and have commas between in the shell."""

from collections.abc import Container, Sequence

from rarebird.core.errors import require


def listed_names(given: str | Sequence[str], known: Container[str]) -> Sequence[str]:
    """A known name is not split, even if it holds a comma."""
    if not isinstance(given, str):
        return given
    parts = [given] if given in known else given.split(",")
    return [part.strip() for part in parts if part.strip()]


def listed_numbers(option: str, given: str | Sequence[int] | None) -> Sequence[int] | None:
    if not isinstance(given, str):
        return given
    parts = given.replace(",", " ").split()
    require(bool(parts) and all(map(str.isdecimal, parts)), option, given, "numbers such as 3,5")
    return list(map(int, parts))
