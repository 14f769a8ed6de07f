"""Segmenting, measuring and classifying chromosomes, and assigning them within a cell."""
