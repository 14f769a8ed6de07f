"""Python callers' arguments, brought to the types that the command line would have parsed."""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from numbers import Real
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin

from kindsort.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])

_WANTED = {int: "a whole number", float: "a number", str: "text", os.PathLike: "a path"}


def checked_arguments(function: F) -> F:
    """Convert or refuse each argument of a public function by its annotation.

    None means the default, `~` the home folder, 4.0 a whole number, and one item a list of one.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        # What the signature does not list is the function's own to take or refuse.
        listed = {name: keywords.pop(name) for name in signature.parameters if name in keywords}
        bound = signature.bind(*arguments, **listed)
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if value is None and parameter.default is not parameter.empty:
                bound.arguments[name] = parameter.default
            else:
                bound.arguments[name] = _converted(name, value, parameter.annotation)
        if bound.arguments.get("seed", 0) < 0:
            raise InputError("seed", "it is negative", "Give 0 or more")
        return function(*bound.args, **bound.kwargs, **keywords)

    return cast(F, checked)


def _converted(name: str, value: Any, annotation: Any) -> Any:
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    kinds = {get_origin(member) or member: get_args(member) for member in members}
    if value is None and NoneType in kinds:
        return None
    kinds.pop(NoneType, None)
    if isinstance(value, str | os.PathLike) and os.PathLike in kinds:
        return os.path.expanduser(value)  # noqa: PTH111 (an unknown ~name stays as it is)
    if isinstance(value, str) and str in kinds:
        return value
    if isinstance(value, Real) and math.isfinite(value):
        if float in kinds:
            return float(value)
        if int in kinds and value == (whole := math.floor(value)):
            return whole
    if kinds.keys() <= _WANTED.keys():
        wanted = [text for kind, text in _WANTED.items() if kind in kinds]
        raise _refusal(name, value, wanted[-1] if os.PathLike in kinds else " or ".join(wanted))
    if (parts := kinds.get(tuple)) and len(kinds) == 1 and ... not in parts:
        if isinstance(value, str) or not isinstance(value, Iterable):
            raise _refusal(name, value, f"{len(parts)} values")
        if len(values := list(value)) != len(parts):
            raise _refusal(name, value, f"{len(parts)} values")
        return tuple(_converted(name, *pair) for pair in zip(values, parts, strict=True))
    if Mapping in kinds and len(kinds) == 1:
        if not isinstance(value, Mapping):
            raise _refusal(name, value, "a dict")
        return {key: _converted(name, one, kinds[Mapping][1]) for key, one in value.items()}
    if Callable in kinds and not callable(value):
        raise _refusal(name, value, "a function")
    items = kinds.get(Sequence) or kinds.get(Iterable)
    if items and kinds.keys() <= {Sequence, Iterable, str, os.PathLike}:
        several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
        return [_converted(name, one, items[0]) for one in (value if several else [value])]
    return value


def _refusal(name: str, value: Any, wanted: str) -> InputError:
    return InputError(name, f"{value!r:.60} will not do", f"Give {wanted}")
