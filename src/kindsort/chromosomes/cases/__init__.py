"""Karyotypes the cells of a case from their images, and applies a reviewer's corrections."""
