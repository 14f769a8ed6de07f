"""What every way of running passes has in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Kept:
    """A handle to a held chunk; a pass that is given one receives the chunk itself."""

    name: str
    """The fingerprint of how it was made."""
    place: Any = field(compare=False, repr=False)


@dataclass(frozen=True)
class Pass:
    """A function, each call's own arguments, and the keywords of all."""

    function: Callable[..., Any]
    items: Sequence[tuple]
    shared: dict[str, Any]

    @property
    def reads_input(self) -> bool:
        return not any(isinstance(part, Kept) for part in self.items[0])
