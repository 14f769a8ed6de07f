"""Finds the chromosomes of a metaphase spread, where they touch and cross."""
