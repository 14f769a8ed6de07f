"""Aligning particles in the plane and sorting them into their views."""
