"""The error that users see."""

from collections.abc import Collection
from os import PathLike


class InputError(ValueError):
    """Input that cannot be used: names the file or option, the cause and the remedy."""

    def __init__(self, source: str | PathLike[str], cause: str, remedy: str) -> None:
        super().__init__(source, cause, remedy)

    def __str__(self) -> str:
        return "{}: {}. {}.".format(*self.args)


class ClusterError(InputError):
    """A cluster failed in the middle of a run, which can be resumed."""


def require_choice(option: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(option, f"{value!r} is not known", f"Give {' or '.join(choices)}")


def require_range(option: str, value: float | None, low: float, high: float) -> None:
    """Refuse a value, if there is one, outside the limits as they are printed."""
    low, high = float(f"{low:.4g}"), float(f"{high:.4g}")
    if value is not None and not low <= value <= high:
        raise InputError(option, f"{value:g} is out of range", f"Give {low:.8g} to {high:.8g}")
