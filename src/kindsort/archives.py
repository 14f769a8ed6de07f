"""Models as .npz files: named arrays and JSON settings, with no pickle."""

import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from kindsort.errors import InputError

T = TypeVar("T")

_MOST_BYTES = 5 * 10**8
_DAMAGE = (OSError, ValueError, LookupError, TypeError, EOFError, RuntimeError, ArithmeticError)


@dataclass(frozen=True)
class ModelFormat:
    """One kind of model file. Files of `version` are written, and those up to it are read."""

    kind: str
    version: int

    def save(self, path: Path, settings: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        """Write the arrays, and the settings as JSON with `kind` and `format` added."""
        header = {"kind": self.kind, "format": self.version, **settings}
        with path.open("wb") as file:
            np.savez(file, settings=json.dumps(header), **arrays)

    def load(self, path: Path, rebuild: Callable[[dict[str, Any], dict[str, Any]], T]) -> T:
        """The model `rebuild(settings, arrays)`. An error in that is reported as a damaged file."""
        if not path.is_file():
            raise InputError(path, "there is no such file", "Check the path of the model")
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                assert archive.zip
                if sum(entry.file_size for entry in archive.zip.infolist()) > _MOST_BYTES:
                    raise ValueError
                settings = json.loads(str(archive["settings"]))
                if settings["kind"] != self.kind:
                    raise ValueError
                if settings["format"] > self.version:
                    raise InputError(path, "a newer kindsort wrote it", "Upgrade kindsort")
                names = set(archive) - {"settings"}
                return rebuild(
                    settings, {name: np.asarray_chkfinite(archive[name]) for name in names}
                )
        except InputError:
            raise
        except (*_DAMAGE, zipfile.BadZipFile, zlib.error):
            cause = f"it is damaged, or not a {self.kind} model"
            raise InputError(path, cause, "Copy it again, or train it anew") from None
