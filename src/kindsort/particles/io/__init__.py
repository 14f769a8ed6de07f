"""The file formats that users bring and take away."""
