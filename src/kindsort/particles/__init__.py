"""Cryo-EM particles: files, geometry, optics, and their sorting in 2D and 3D."""
