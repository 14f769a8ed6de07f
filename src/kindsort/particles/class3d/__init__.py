"""The structural states of particles with known poses."""
