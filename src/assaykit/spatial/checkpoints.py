"""Keep finished samples on disk, so that a killed run goes on where it stopped."""

import math
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from assaykit.io.saved import read_model, save_model
from assaykit.spatial.profiles import Profile

# A kill loses this much finished work at most, and a quick run writes nothing.
SAVE_EVERY_SECONDS = 5.0
KIND = "spatial_profiles"

Profiles = dict[str, list[Profile]]


def finished_profiles(folder: Path | None) -> Profiles:
    """The samples that :func:`gather` kept in a folder."""
    profiles: Profiles = {}
    for path in sorted(folder.glob("[0-9]*.zip")) if folder else ():
        saved, start = read_model(path, KIND), 0
        names, n_pairs = saved.settings["samples"], saved.settings["n_pairs"]
        profiles |= {name: [Profile() for _ in range(n_pairs)] for name in names}
        for name, pair, field, key, shape in saved.settings["layout"]:
            numbers = saved.arrays["numbers"][start : start + math.prod(shape)]
            getattr(profiles[name][pair], field)[tuple(key)] = numbers.reshape(shape)
            start += numbers.size
    return profiles


def gather(results: Iterable[Profiles], folder: Path | None) -> Profiles:
    """Merge the blocks' profiles, saving them every few seconds if there is a folder."""
    profiles: Profiles = {}
    unsaved: Profiles = {}
    saved_at = time.monotonic()
    for found in results:
        profiles |= found
        unsaved |= found
        if folder and time.monotonic() - saved_at >= SAVE_EVERY_SECONDS:
            _save(unsaved, folder / f"{time.time_ns()}.zip")
            unsaved, saved_at = {}, time.monotonic()
    return profiles


def _save(profiles: Profiles, path: Path) -> None:
    """Write one flat array: a sample has dozens of small ones for each pair."""
    layout, numbers = [], [np.empty(0)]
    for name, by_pair in profiles.items():
        for pair, profile in enumerate(by_pair):
            for field, arrays in vars(profile).items():
                layout += [(name, pair, field, key, array.shape) for key, array in arrays.items()]
                numbers += [array.ravel() for array in arrays.values()]
    settings = {"samples": list(profiles), "n_pairs": len(by_pair), "layout": layout}
    save_model(path, KIND, arrays={"numbers": np.concatenate(numbers)}, settings=settings)
