"""The particle set, with its poses, optics and symmetry."""
