import numpy as np

from kindsort.jobs.simulate import Simulation


def error(states, labels):
    return Simulation(None, labels + 1, []).error(states.classes)


def bead(box, place, width=1.5):
    z, y, x = np.indices((box,) * 3) - box // 2
    squares = (x - place[0]) ** 2 + (y - place[1]) ** 2 + (z - place[2]) ** 2
    return np.exp(-squares / (2 * width**2)).astype(np.float32)
