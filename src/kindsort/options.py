"""The options that the particle commands share, each group as one object."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import wraps
from typing import Any, TypeVar, cast

from kindsort.arguments import checked_arguments
from kindsort.output import PathArg

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class ReadOptions:
    """What the input may not say for itself; see `read_particles`."""

    pixel_size: float | None = None
    passthrough: PathArg | Sequence[PathArg] | None = None
    phase_flipped: bool = False


@dataclass(frozen=True)
class ComputeOptions:
    """Where, and within what limits, the passes run; see `Engine`."""

    threads: int | None = None
    memory: int | str | None = None
    scheduler: Any = None
    device: str = "cpu"
    cache: PathArg | None = None


DEFAULT_READING, DEFAULT_COMPUTE = ReadOptions(), ComputeOptions()


def flat_options(
    *, without: Collection[str] = (), annotations: Mapping[str, Any] | None = None
) -> Callable[[F], F]:
    """Offer each field of a function's `ReadOptions` and `ComputeOptions` as a keyword.

    So `threads=2` reaches the function as `compute=ComputeOptions(threads=2)`, and `help()` and
    Typer list `threads`. Fields in `without` are not offered. `annotations` replaces their types
    for the command line; without them, the function also gets `checked_arguments`.
    """

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        offered: list[inspect.Parameter] = []
        groups: dict[str, list[str]] = {}
        for parameter in signature.parameters.values():
            if parameter.annotation not in (ReadOptions, ComputeOptions):
                offered.append(parameter)
                continue
            own = [field for field in fields(parameter.annotation) if field.name not in without]
            groups[parameter.name] = [field.name for field in own]
            for field in own:
                kind = annotations[field.name] if annotations else field.type
                offered.append(
                    parameter.replace(name=field.name, default=field.default, annotation=kind)
                )

        @wraps(function)
        def flat(*arguments: Any, **keywords: Any) -> Any:
            for group, names in groups.items():
                given = {name: keywords.pop(name) for name in names if name in keywords}
                whole = keywords.get(group, signature.parameters[group].default)
                keywords[group] = replace(whole, **given)
            return function(*arguments, **keywords)

        flat.__signature__ = signature.replace(parameters=offered)  # type: ignore[attr-defined]
        flat.__annotations__ = {parameter.name: parameter.annotation for parameter in offered}
        return cast(F, flat if annotations else checked_arguments(flat))

    return decorate
