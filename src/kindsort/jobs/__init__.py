"""One function for each command: read the input, compute, write the run folder."""
