"""Notice a column that tells apart images, which would otherwise be pooled into one sample."""

import re

import numpy as np
import pandas as pd

from assaykit.spatial.geometry import search_tree

# Words in the name of a column that suggest images, and names that may as well mean zones of one.
IMAGE_WORDS = {
    *("sample", "image", "img", "slide", "library", "roi", "section", "patient", "donor", "core"),
    *("fov", "scene", "scan", "file", "filename", "subject", "case", "batch", "acquisition"),
}
DOUBTFUL_NAME = re.compile(
    "(region|spot|point|field|tile|well|site|tma|biopsy|frame|time|timepoint|step|replicate|mouse"
    "|animal|specimen)[ ._]?(s|id|name|num|number)?",
    re.IGNORECASE,
)
# Parts of a sample overlap when their bounding boxes add up to this many times its own.
OVERLAP = 1.25
# Zones of one image meet only at their borders, so fewer cells than this lie nearest another's.
INTERLEAVED = 0.2


def tells_images_apart(
    column: pd.Series, cells: pd.DataFrame, samples: np.ndarray, *, has_samples: bool
) -> bool:
    """Whether a column splits a sample into parts that cover the same ground, as images would."""
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(column.name))
    words = {word.lower().removesuffix(end) for word in found for end in ("id", "s")}
    named = bool(words & IMAGE_WORDS or DOUBTFUL_NAME.fullmatch(str(column.name)))
    if not named and column.iloc[:60].nunique() > 20:  # A measurement; this spares a full pass.
        return False
    codes = pd.factorize(column)[0]
    if not 2 <= codes.max(initial=0) + 1 <= len(codes) / 3:
        return False
    changes = np.count_nonzero(np.diff(codes))
    if not named and changes > len(codes) / 3:
        return False
    parts = cells[["x", "y"]].groupby([samples, codes], sort=False)
    if not named:
        # Images are stored one after another, and unlike lineages they share cell types.
        pairs = pd.DataFrame({"value": codes, "type": cells["type"]}).drop_duplicates()
        if changes >= parts.ngroups or len(pairs) == max(pairs.nunique()):
            return False
    low, high = parts.min(), parts.max()
    whole = (high.groupby(level=0).max() - low.groupby(level=0).min()).prod(axis=1)
    overlap = (high - low).prod(axis=1).groupby(level=0).sum() / whole
    if not (overlap > OVERLAP).any():
        return False
    if words & IMAGE_WORDS or not (named or has_samples):
        return True
    rows = samples == overlap.idxmax()
    return _interleaved(cells.loc[rows, ["x", "y"]].to_numpy(), codes[rows])


def _interleaved(points: np.ndarray, codes: np.ndarray) -> bool:
    some = slice(None, None, len(points) // 5_000 + 1)
    # Of coincident cells, either may come first.
    nearest = search_tree(points).query(points[some], k=2)[1]
    return bool((codes[nearest] != codes[some, None]).any(axis=1).mean() > INTERLEAVED)
