"""Learning classes of particles from labelled ones."""
