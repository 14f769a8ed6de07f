"""Reads pictures of chromosomes."""

import struct
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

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
        try:
            grey, several = _read_with_pillow(path)
        except UnidentifiedImageError:
            grey, several = _read_scientific_tiff(path)
    except FileNotFoundError:
        raise InputError(path, "there is no such file", "Check the path") from None
    except Image.DecompressionBombError:
        raise InputError(path, f"it has over {MAX_MEGAPIXELS} megapixels", "Crop it") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError, struct.error):
        remedy = "Give a whole TIFF, PNG, BMP or JPEG file"
        raise InputError(path, "it cannot be read as a picture", remedy) from None
    if several:
        raise InputError(path, "it holds several pictures", "Save each in a file of its own")
    return as_grey(grey, path)


def as_grey(pixels: np.ndarray, source: str | Path) -> np.ndarray:
    """(height, width) float32 from an array that is that, or has colours last."""
    if np.asarray(pixels).dtype.kind not in "buif":
        raise InputError(source, "it is not an array of real numbers", "Check how it was made")
    grey = np.asarray(pixels, np.float32)
    if grey.ndim == 3 and grey.shape[2] in (3, 4):
        grey = grey[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32)
    if grey.ndim != 2 or not grey.size or not np.isfinite(grey).all():
        raise InputError(source, "it is not one picture of finite values", "Check how it was made")
    return grey


def _read_with_pillow(path: Path) -> tuple[np.ndarray, bool]:
    """The greys as a viewer shows them, and whether the file holds more pictures."""
    # Given a name, Pillow maps a plain TIFF into memory, and scrambles one marked as turned.
    with path.open("rb") as file, Image.open(file, formats=_FORMATS) as picture:
        if picture.width * picture.height > MAX_MEGAPIXELS * 1e6:
            raise Image.DecompressionBombError
        several = getattr(picture, "is_animated", False) and picture.format != "MPO"
        ImageOps.exif_transpose(picture, in_place=True)
        grey = np.asarray(picture.convert("F"))
        if picture.mode in ("RGBA", "LA", "P") and picture.has_transparency_data:
            grey = _on_backdrop(grey, np.asarray(picture.convert("RGBA"))[..., 3] / 255)
    return grey, several


def _read_scientific_tiff(path: Path) -> tuple[np.ndarray, bool]:
    """The same for the TIFFs that Pillow does not know, such as ImageJ's of 16 bits with a palette.

    That palette only tints the display, so the pixels' own values are taken.
    """
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        if (
            page.imagewidth * page.imagelength > MAX_MEGAPIXELS * 1e6
            or page.size > 4e6 * MAX_MEGAPIXELS
        ):
            raise Image.DecompressionBombError
        pixels = page.asarray()
        return np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels, len(file.pages) > 1


def _on_backdrop(grey: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """See-through parts become white, or black in a picture that is mostly black."""
    dark = (opacity * (grey < 32)).sum() > 0.25 * opacity.sum()
    return grey * opacity + (0 if dark else 255) * (1 - opacity)
