"""Learners on plain arrays: no images, no files."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"lvq": ["LVQ"], "rbf": ["RBFNetwork"], "som": ["SelfOrganizingMap"]}
)
