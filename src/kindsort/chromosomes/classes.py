"""The 24 human chromosome classes, as indices from 0."""

import numpy as np

LABELS = (*map(str, range(1, 23)), "X", "Y")
CLASSES = len(LABELS)
X, Y = 22, 23
GROUPS = tuple("ABCDEFG")
GROUP_OF = np.array([GROUPS.index(group) for group in "AAABBCCCCCCCDDDEEEFFGGCG"])
"""Each class's Denver group."""

# Rounded textbook shares of the p arm in each class's length. They only start the training.
CENTROMERE_INDEX = 0.01 * np.array(
    [48, 39, 47, 29, 28, 38, 38, 32, 34, 31, 40, 28, 16, 17, 18, 41, 32, 27, 46, 45, 28, 29, 38, 28]
)


def class_index(text: str) -> int | None:
    """The class that a label names: "7", "07", "7.0", "chr7", "x", or 23 and 24 for X and Y."""
    name = text.strip().upper().removeprefix("CHR").removesuffix(".0").lstrip("0")
    name = {"23": "X", "24": "Y"}.get(name, name)
    return LABELS.index(name) if name in LABELS else None
