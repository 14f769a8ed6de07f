"""Runs a function over chunks and sums the results."""

from kindsort.engine.engine import Engine
from kindsort.engine.progress import Progress, no_progress

__all__ = ["Engine", "Progress", "no_progress"]
