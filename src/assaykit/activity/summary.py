"""Condense any number of scored samples into the few tables that a report shows."""

import re
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from assaykit.compute.blocks import map_blocks, spans
from assaykit.io.matrix import Matrix
from assaykit.report.figures import thinned
from assaykit.stats.moments import moments

SIGNIFICANT = 0.05
MAX_GROUPS_SHOWN = 40
SAMPLES_KEPT = 4_000
_BOOKKEEPING = ("sample", "platform", "fov", "sample_in_file")


@dataclass(frozen=True)
class Summary:
    """``ranking`` has one row for each signature, best first; ``by_group`` is the mean z of each
    value of ``column``; ``shown`` holds z for the rows at ``positions``, a sample of them all.
    """

    ranking: pd.DataFrame
    column: str | None
    by_group: pd.DataFrame | None
    shown: pd.DataFrame
    positions: np.ndarray

    @property
    def distinct(self) -> pd.DataFrame:
        """The ranking with one row for each group of indistinguishable signatures."""
        return self.ranking.drop_duplicates("group")


def value_name(column: object, value: object) -> str:
    """A group's name in a sentence, where a bare 1 or "yes" would say nothing."""
    is_bare = re.fullmatch(r"[-\d.]+|.|true|false|yes|no", str(value), re.IGNORECASE)
    return f"{column} = {value}" if is_bare and column else str(value)


def grouping_column(obs: pd.DataFrame) -> str | None:
    """The column of labels with the fewest values, as long as they repeat."""
    sizes = {
        name: column.nunique() for name, column in obs.items() if column.dtype.kind not in "fiu"
    }
    fitting = [
        name for name, size in sizes.items() if 1 < size <= min(MAX_GROUPS_SHOWN, len(obs) / 2)
    ]
    best = min(fitting, key=lambda name: (name in _BOOKKEEPING, sizes[name]), default=None)
    return None if best is None else str(best)


def summarise(
    zscores: Matrix, padj: Matrix, *, is_centred: bool, groups: pd.Series | None
) -> Summary:
    """Rank signatures: by their spread if samples were centred on each other, else by mean z."""
    count, width = zscores.shape
    positions = thinned(count, SAMPLES_KEPT)
    codes, names = pd.factorize(
        np.zeros(count) if groups is None else np.asarray(groups, dtype=object).astype(str),
        sort=True,
    )

    def condense(span: slice) -> tuple:
        block, is_called = zscores.rows(span), padj.rows(span) < SIGNIFICANT
        sums = (codes[span] == np.arange(len(names))[:, None]) @ block
        calls = np.array(
            [(is_called & (block > 0)).sum(axis=0), (is_called & (block < 0)).sum(axis=0)]
        )
        return (
            moments(block),
            sums,
            calls,
            block[positions[(positions >= span.start) & (positions < span.stop)] - span.start],
        )

    parts, sums, calls, kept = zip(*map_blocks(condense, spans(count, 2**21 // width)), strict=True)
    whole, (up, down) = reduce(lambda a, b: a.merge(b), parts), np.sum(calls, axis=0)
    ranking = pd.DataFrame(
        {"mean_z": whole.mean, "sd_z": whole.variance**0.5, "samples_up": up, "samples_down": down},
        zscores.var.index.rename("signature"),
    ).assign(group=zscores.var["group"].astype(str).to_numpy())
    order = ranking["sd_z"] if is_centred else ranking["mean_z"].abs()
    ranking = ranking.iloc[np.argsort(-order.to_numpy(), kind="stable")]
    by_group = None
    if groups is not None:
        means = np.sum(sums, axis=0) / np.bincount(codes)[:, None]
        by_group = pd.DataFrame(means.T, zscores.var.index.rename("signature"), names).loc[
            ranking.index
        ]
    shown = pd.DataFrame(np.concatenate(kept), zscores.obs.index[positions], zscores.var.index)
    return Summary(
        ranking, None if groups is None else str(groups.name), by_group, shown, positions
    )
