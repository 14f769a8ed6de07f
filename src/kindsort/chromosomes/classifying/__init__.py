"""Trains the classifiers, scores chromosomes, and assigns their classes within a cell."""
