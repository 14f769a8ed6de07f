"""What passes take and give: arrays and numbers, nested in tuples, lists and dataclasses."""

import dataclasses
import hashlib
import json
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from uuid import uuid4

import numpy as np

from kindsort.engine.device_arrays import on_host

_ALIGNMENT = 64


def add(total: Any, part: Any) -> Any:
    """`total + part` for arrays, numbers, lists or tuples of them, reusing `total`'s memory."""
    if isinstance(total, tuple):
        return tuple(add(*pair) for pair in zip(total, part, strict=True))
    total += part
    return total


def leaves(tree: Any) -> list:
    parts = _parts(tree)
    return [tree] if parts is None else [leaf for part in parts for leaf in leaves(part)]


def with_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` of each leaf."""
    if (parts := _parts(tree)) is None:
        return function(tree)
    kind = type(tree)
    return _maker(kind.__module__, kind.__name__)(*(with_leaves(function, one) for one in parts))


def size_in_bytes(tree: Any) -> int:
    return sum(getattr(leaf, "nbytes", 0) for leaf in leaves(tree))


def fingerprint(*things: Any) -> str:
    """A hash that is the same for equal things, in any process."""
    # Not joblib.hash: it is 2 to 5 times slower here, and it sees memory order and ignored fields.
    digest = hashlib.sha256()
    # Pickle only serialises the objects for the digest; nothing is ever loaded.
    pickler = _CanonicalPickler(SimpleNamespace(write=digest.update), protocol=5)
    pickler.fast = True  # whether two equal parts are one object must not matter
    pickler.dump(things)
    return digest.hexdigest()[:32]


def save(path: Path, tree: Any) -> None:
    """Write the arrays' bytes, a JSON outline and the outline's place, whole or not at all."""
    draft = path.with_name(f"{uuid4().hex}.partial")
    try:
        with draft.open("wb") as file:

            def outline(node: Any) -> Any:
                if isinstance(node := on_host(node), np.ndarray | np.generic):
                    start = file.seek(-file.tell() % _ALIGNMENT, 1)
                    file.write(np.ascontiguousarray(node).reshape(-1).view(np.uint8).data)
                    return {"dtype": node.dtype.str, "shape": node.shape, "start": start}
                if (parts := _parts(node)) is None:
                    return node
                return [type(node).__module__, type(node).__name__, *map(outline, parts)]

            text = json.dumps(outline(tree)).encode()
            file.write(text + file.tell().to_bytes(8, "little"))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: Path, *, mapped: bool = False) -> Any:
    """What `save` wrote. `mapped` arrays are read only as far as they are used."""
    data = np.asarray(np.memmap(path, mode="c")) if mapped else np.fromfile(path, np.uint8)
    return _built(json.loads(bytes(data[int.from_bytes(bytes(data[-8:]), "little") : -8])), data)


def _built(node: Any, data: np.ndarray) -> Any:
    if isinstance(node, dict):
        return np.ndarray(node["shape"], node["dtype"], data, node["start"])[()]
    if not isinstance(node, list):
        return node
    return _maker(*node[:2])(*(_built(part, data) for part in node[2:]))


def _parts(tree: Any) -> list | tuple | None:
    if dataclasses.is_dataclass(tree):
        return [getattr(tree, field.name) for field in dataclasses.fields(tree)]
    return tree if isinstance(tree, tuple | list) else None


def _maker(module: str, name: str) -> Callable[..., Any]:
    """A file can name nothing but plain containers and this package's own records."""
    if module == "builtins" and name in ("tuple", "list"):
        return lambda *parts: parts if name == "tuple" else list(parts)
    kind = getattr(sys.modules.get(module), name, None) if module.startswith("kindsort.") else None
    if isinstance(kind, type) and (dataclasses.is_dataclass(kind) or issubclass(kind, tuple)):
        return kind
    raise ValueError(f"{module}.{name} is not a record")


class _CanonicalPickler(pickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
            # Without cached properties, and without the fields that equality ignores.
            fields = [field.name for field in dataclasses.fields(thing) if field.compare]
            return type(thing), tuple(getattr(thing, name) for name in fields)
        if isinstance(thing, np.ndarray) and thing.dtype != object:
            return tuple, ((thing.dtype.str, thing.shape, thing.tobytes()),)
        return NotImplemented
