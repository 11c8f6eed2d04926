"""make_data.py SAMPLES FILE: points on two noisy half circles, which no straight line separates."""

import sys

import numpy as np
from sklearn.datasets import make_moons  # type: ignore[import-untyped]

points, labels = make_moons(n_samples=int(sys.argv[1]), noise=0.2, random_state=0)
np.savez(sys.argv[2], points=points, labels=labels)
