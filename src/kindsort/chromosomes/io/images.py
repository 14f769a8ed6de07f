"""Reads pictures of chromosomes."""

from pathlib import Path

import numpy as np
from PIL import Image

from kindsort.errors import InputError

SUFFIXES = (".tif", ".tiff", ".png", ".bmp", ".jpg", ".jpeg", ".gif", ".pgm", ".ppm", ".webp")
MAX_MEGAPIXELS = 50
_FORMATS = ("TIFF", "PNG", "BMP", "JPEG", "GIF", "PPM", "WEBP")


def image_files(folder: Path) -> list[Path]:
    """A folder's pictures by name, without hidden files."""
    files = (path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)
    return sorted(path for path in files if not path.name.startswith("."))


def read_grey(path: Path) -> np.ndarray:
    """(height, width) float32 from a grey or colour picture of any depth."""
    try:
        with Image.open(path, formats=_FORMATS) as picture:
            if picture.width * picture.height > MAX_MEGAPIXELS * 1e6:
                raise Image.DecompressionBombError
            several = getattr(picture, "is_animated", False) and picture.format != "MPO"
            grey = np.asarray(picture.convert("F"))
            if picture.mode in ("RGBA", "LA", "P") and picture.has_transparency_data:
                grey = _on_backdrop(grey, np.asarray(picture.convert("RGBA"))[..., 3] / 255)
    except FileNotFoundError:
        raise InputError(path, "there is no such file", "Check the path") from None
    except Image.DecompressionBombError:
        raise InputError(path, f"it has over {MAX_MEGAPIXELS} megapixels", "Crop it") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError):
        remedy = "Give a whole TIFF, PNG, BMP or JPEG file"
        raise InputError(path, "it cannot be read as a picture", remedy) from None
    if several:
        raise InputError(path, "it holds several pictures", "Save each in a file of its own")
    return as_grey(grey, path)


def as_grey(pixels: np.ndarray, source: str | Path) -> np.ndarray:
    """(height, width) float32 from an array that is that, or has colours last."""
    grey = np.asarray(pixels, np.float32)
    if grey.ndim == 3 and grey.shape[2] in (3, 4):
        grey = grey[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32)
    if grey.ndim != 2 or not grey.size or not np.isfinite(grey).all():
        raise InputError(source, "it is not one picture of finite values", "Check how it was made")
    return grey


def _on_backdrop(grey: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """See-through parts become white, or black in a picture that is mostly black."""
    dark = (opacity * (grey < 32)).sum() > 0.25 * opacity.sum()
    return grey * opacity + (0 if dark else 255) * (1 - opacity)
