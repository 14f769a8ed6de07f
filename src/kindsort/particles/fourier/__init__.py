"""Central slices: projection and back-projection in Fourier space."""
