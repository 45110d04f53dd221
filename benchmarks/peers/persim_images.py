"""Time persim on the diagrams in an npz file, and save its images beside them."""

import json
import sys
import time

import numpy as np
from persim import PersistenceImager

path, settings = sys.argv[1], json.loads(sys.argv[2])
diagrams = list(np.load(path).values())
imager = PersistenceImager(
    pixel_size=settings["pixel_size"],
    birth_range=tuple(settings["birth_range"]),
    pers_range=tuple(settings["persistence_range"]),
    kernel_params={"sigma": settings["sigma"] ** 2},
)
times = []
for _ in range(2):
    start = time.perf_counter()
    images = imager.transform(diagrams, skew=True)
    times.append(time.perf_counter() - start)
np.save(path + ".npy", np.reshape(images, (len(diagrams), -1)))
print(json.dumps(min(times)))
