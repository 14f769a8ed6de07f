"""Sort noisy biological images into their kinds."""

from kindsort.errors import InputError
from kindsort.lazy import lazy_exports

__version__ = "0.1.0"

_EXPORTS = {
    "karyotype": "jobs.karyotype",
    "train_chromosomes": "jobs.train_chromosomes",
    "classify3d": "jobs.classify3d",
}
__getattr__, __dir__ = lazy_exports(__name__, _EXPORTS)
__all__ = ["InputError"]
__all__ += _EXPORTS
