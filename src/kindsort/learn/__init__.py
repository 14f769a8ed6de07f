"""Learners on plain arrays: no images, no files."""

from kindsort.lazy import lazy_exports

_EXPORTS: dict[str, str] = {
    "LVQ": "lvq",
    "RBFNetwork": "rbf",
    "SelfOrganizingMap": "som",
}
__getattr__, __dir__ = lazy_exports(__name__, _EXPORTS)
__all__ = list(_EXPORTS)
