"""Runs a function over chunks and sums the results."""

from kindsort.engine.progress import Progress, no_progress
from kindsort.engine.threads import Engine

__all__ = ["Engine", "Progress", "no_progress"]
