"""The classic preset, whose lengths are fixed in the unit of the coordinates."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.spatial.image_grids import ENOUGH_MASS, NO_BIRTHS, Axis, Grid, weigh

FAMILIES = ("radial", "angular", "rips_images")
REACH, N_RADII = 20.0, 100
THRESHOLD = 10.0
MODELS = ("linear_svm", "rbf_svm_0.5", "rbf_svm_1", "rbf_svm_2", "forest")
SEED = 42

_TO_10, _TO_5 = (Axis(start=0.0, pixel=0.1, n_pixels=n, sigma=0.05) for n in (100, 50))
GRIDS = {"h0": Grid(NO_BIRTHS, _TO_10), "h1": Grid(_TO_10, _TO_5), "h2": Grid(_TO_10, _TO_5)}


def classic_images(
    diagrams: Mapping[str, Sequence[np.ndarray | None]], samples: pd.Index
) -> pd.DataFrame:
    """The pixels of each part's diagrams, as columns ``rips_images.<part>.<pixel>``."""
    blocks, names, held, total = [np.empty((len(samples), 0))], [], 0.0, 0.0
    for part, by_sample in diagrams.items():
        bars = weigh(by_sample)
        blocks.append(pixels := GRIDS[part[-2:]].images(bars))
        names += [f"rips_images{part.removeprefix('rips')}.{at}" for at in range(pixels.shape[1])]
        # A gap that outlasts the threshold is lost too, and is at least that long.
        n_cut = bars.n_infinite - (~bars.missing).sum() if part.endswith("h0") else 0
        held += np.nansum(pixels)
        total += bars.points[:, 2].sum() + THRESHOLD * n_cut
    if held < ENOUGH_MASS * total:
        notices.warn(
            f"The classic images end at a distance of {THRESHOLD:g}, and hold at most "
            f"{held / total:.0%} of the diagrams' weight. They suit the unit of the simulations; "
            "for tissue, leave the preset out."
        )
    return pd.DataFrame(np.hstack(blocks), samples, names)
