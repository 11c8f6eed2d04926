"""A support vector machine with the settings C and gamma.

model.py score DATA C GAMMA SEED   prints its accuracy on the quarter of the data that SEED holds out
model.py train DATA C GAMMA FILE   trains it on all the data, and saves it
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split  # type: ignore[import-untyped]
from sklearn.svm import SVC  # type: ignore[import-untyped]


def main() -> None:
    match sys.argv[1:]:
        case ["score", path, c, gamma, seed]:
            data = np.load(path)
            points, held_points, labels, held_labels = train_test_split(
                data["points"], data["labels"], random_state=int(seed)
            )
            print(SVC(C=float(c), gamma=float(gamma)).fit(points, labels).score(held_points, held_labels))
        case ["train", path, c, gamma, saved]:
            data = np.load(path)
            model = SVC(C=float(c), gamma=float(gamma)).fit(data["points"], data["labels"])
            Path(saved).write_bytes(pickle.dumps(model))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
