"""Which cell types signal to which of their neighbours."""

from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np
import pandas as pd
from scipy import sparse, special

from assaykit import notices
from assaykit.activity.downstream.results import Result
from assaykit.activity.downstream.shifts import DRAWS, MIN_POINTS, Lattice, shift_test
from assaykit.activity.downstream.slides import Slide
from assaykit.activity.downstream.tissue import (
    DEFAULT_FDR,
    Tissue,
    TissueOptions,
    check_fdr,
    read_tissue,
)
from assaykit.compute.blocks import map_blocks
from assaykit.errors import InputError, listing
from assaykit.io.columns import labels
from assaykit.stats import groups

MAX_TYPES = 60
MIN_EDGES = 20
MIN_POSITIVE_SHARE = 0.2
LINKS_DRAWN = 4
EDGES_DRAWN = 1_500


@dataclass(frozen=True, repr=False)
class SpatialCommunication(Result):
    """``tests`` has a row for each sender, receiver and protein that was tested, best first, and
    ``table`` the significant ones. ``edges`` joins the cells behind the best few of those.
    """

    tests: pd.DataFrame
    cells: pd.DataFrame
    edges: pd.DataFrame
    fdr: float
    geometry: dict[str, Any]
    files: ClassVar = {
        "table": "communication.tsv",
        "tests": "tests.tsv",
        "cells": "cells.tsv",
        "edges": "edges.tsv",
    }


def type_codes(obs: pd.DataFrame, cell_type: str) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's type as a number, and the types' names."""
    codes, names = pd.factorize(labels(obs, cell_type), sort=True)
    if not 2 <= len(names) <= MAX_TYPES:
        raise InputError(
            f"{cell_type!r} has {len(names):,} values ({listing(names, 3)}), and communication "
            f"needs from 2 to {MAX_TYPES} cell types. Choose another column."
        )
    return codes, names


class _Contacts:
    """One slide's edges, ready to be summed by the sender's type and the receiver's."""

    def __init__(self, slide: Slide, types: np.ndarray, tissue: Tissue, rng: Any) -> None:
        count = types.max() + 1
        self.rows, self.count, own = slide.rows, count, types[slide.rows]
        self.graph = slide.graph(np.ones(slide.distances.nnz, np.float32))
        self.degrees, cells = np.diff(self.graph.indptr), len(own)
        # Row (type, cell) adds up the cell's neighbours of that type.
        targets = own[self.graph.indices] * cells + np.repeat(np.arange(cells), self.degrees)
        entries = self.graph.data, (targets, self.graph.indices)
        self.by_type = sparse.csr_matrix(entries, (count * cells, cells))
        self.members = [np.flatnonzero(own == code) for code in range(count)]
        self.sizes = np.bincount(own, minlength=count)
        depth, radius = tissue.depth[slide.rows], tissue.layout.radius
        self.lattices = [
            Lattice(slide.points[members], depth[members], radius, rng)
            if len(members) >= MIN_POINTS
            else None
            for members in self.members
        ]
        ones = np.ones((1, cells), np.float32)
        self.edges = self.by_pair(self.incoming(ones), ones)[0]

    def incoming(self, values: np.ndarray) -> np.ndarray:
        """(proteins, sender types, cells): sums over each cell's neighbours."""
        return np.array([self.by_type @ row for row in values]).reshape(len(values), self.count, -1)

    def by_pair(self, incoming: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(proteins, senders, receivers): sums over edges of the two ends' products."""
        products = incoming * values[:, None]
        return np.stack([products[..., m].sum(axis=2, dtype=float) for m in self.members], axis=2)

    def random_pairs(self, expression: np.ndarray, activity: np.ndarray) -> np.ndarray:
        """The expected sum, if each edge joined a random sender to a random receiver."""
        sending, receiving = (
            np.stack([values[:, m].sum(axis=1, dtype=float) for m in self.members], axis=1)
            / np.maximum(self.sizes, 1)
            for values in (expression, activity)
        )
        return self.edges * sending[:, :, None] * receiving[:, None]

    def shuffled_types(self, expression: np.ndarray, activity: np.ndarray) -> np.ndarray:
        """The mean and variance of each pair's sum, if cells drew their types at random."""
        both, edges = expression * activity, max(self.graph.nnz, 1)
        near = (self.graph @ np.vstack([activity, expression, expression**2, both]).T).T
        near = near.reshape(4, *activity.shape).astype(float, order="C")
        mean = (expression * near[0]).sum(axis=1, keepdims=True) / edges
        sent = expression * near[0] - mean * self.degrees
        received = activity * near[1] - mean * self.degrees
        parts = (sent**2, received**2, sent * received, activity**2 * near[2], both * near[3])
        sums = np.array([part.sum(axis=1) for part in parts])
        sums[3:] -= edges * mean[:, 0] ** 2
        share = self.sizes / self.sizes.sum()
        sender, receiver = np.meshgrid(share, share, indexing="ij")
        spreads = sender * (1 - sender), receiver * (1 - receiver)
        overlap = np.diag(share) - sender * receiver
        factors = [
            receiver**2 * spreads[0],
            sender**2 * spreads[1],
            2 * sender * receiver * overlap,
        ]
        factors += [spreads[0] * spreads[1], overlap**2]
        return np.array([self.edges * mean[:, None], np.tensordot(sums.T, np.array(factors), 1)])

    def shifted(self, incoming: np.ndarray, activity: np.ndarray, tested: np.ndarray) -> np.ndarray:
        """Rank sums, among receivers, of their activity and what the senders offer them."""
        sums = np.zeros((4 + DRAWS, tested.sum()))
        of_receiver = np.nonzero(tested)[2]
        for receiver, (members, lattice) in enumerate(
            zip(self.members, self.lattices, strict=True)
        ):
            proteins, senders = np.nonzero(tested[..., receiver])
            if lattice and len(proteins):
                needed, partners = np.unique(proteins, return_inverse=True)
                offered = incoming[..., members][proteins, senders]
                found = lattice.sums(activity[needed][:, members], offered, partners)
                sums[:, of_receiver == receiver] = found
        return sums


def spatial_communication(
    scores: Any,
    expression: Any = None,
    *,
    cell_type: str,
    fdr: float = DEFAULT_FDR,
    **options: Unpack[TissueOptions],
) -> SpatialCommunication:
    """Test, for each protein and ordered pair of cell types, the edges between neighbours.

    The score is the mean of the sender's expression × the receiver's max(z, 0). Its p-value is
    the larger of two: against shifts of the receivers' activity in space, and against shuffled
    cell types. Pairs are tested if over 20% of their edges are positive.

    Parameters
    ----------
    scores, expression, **options
        As in :func:`patterns`.
    cell_type
        The column of cell types, or of regions.
    fdr
        The false discovery rate below which a pair is called.

    Examples
    --------
    >>> from assaykit.activity.downstream import simulate
    >>> tissue = simulate.contacts()
    >>> found = spatial_communication(tissue.scores, tissue.counts, cell_type="cell_type")
    >>> found.table[["sender", "receiver", "protein"]].to_numpy().tolist() == tissue.planted
    True
    """
    check_fdr(fdr)
    tissue = read_tissue(scores, expression, options)
    types, names = type_codes(tissue.obs, cell_type)
    rng = np.random.default_rng(tissue.seed)
    slides = [_Contacts(slide, types, tissue, rng) for slide in tissue.layout.slides]
    edges = np.sum([slide.edges for slide in slides], axis=0)

    def test(span: slice) -> pd.DataFrame:
        logs, activity = tissue.expression[span].toarray(), tissue.activity[span]
        fields = [(slide, logs[:, slide.rows], activity[:, slide.rows]) for slide in slides]
        positive = np.sum([s.by_pair(s.incoming(np.sign(e)), np.sign(a)) for s, e, a in fields], 0)
        tested = (edges >= MIN_EDGES) & (positive > MIN_POSITIVE_SHARE * edges)
        sums, ranked = np.zeros((4, *tested.shape)), np.zeros((4 + DRAWS, tested.sum()))
        for slide, sent, felt in fields if tested.any() else ():
            incoming = slide.incoming(sent)
            sums[:2] += slide.by_pair(incoming, felt), slide.random_pairs(sent, felt)
            sums[2:] += slide.shuffled_types(sent, felt)
            ranked += slide.shifted(incoming, felt, tested)
        protein, sender, receiver = np.nonzero(tested)
        count, (total, random, mean, variance) = edges[sender, receiver], sums[:, tested]
        r, _, by_place = shift_test(ranked)
        columns = {"sender": names[sender], "receiver": names[receiver]}
        columns |= {"protein": tissue.proteins[span][protein], "edges": count.astype(int)}
        columns |= {"positive_share": positive[tested] / count, "score": total / count}
        columns |= {"random_pair_score": random / count, "r": r, "shift_pvalue": by_place}
        return pd.DataFrame(columns | {"type_pvalue": _upper_tail(total, mean, variance)})

    blocks = map_blocks(test, tissue.blocks(len(names) ** 2 // 16), label="Testing pairs")
    tests = pd.concat(blocks, ignore_index=True)
    tests["pvalue"] = np.maximum(tests["shift_pvalue"], tests["type_pvalue"])
    tests = tests.dropna(subset="pvalue").sort_values("pvalue", kind="stable", ignore_index=True)
    if tests.empty:
        notices.warn(
            f"No pair of types has {MIN_EDGES} edges of which over {MIN_POSITIVE_SHARE:.0%} join "
            "an expressing sender to an active receiver, so nothing was tested."
        )
    tests["padj"] = groups.fdr(tests["pvalue"])
    is_raised = tests["score"] > tests["random_pair_score"]
    tests["significant"] = (tests["padj"] < fdr) & is_raised
    tests["group"] = tissue.groups[tests["protein"]].to_numpy()
    table = tests[tests["significant"]].drop(columns="significant").reset_index(drop=True)
    cells = tissue.layout.positions(tissue.obs.index).assign(cell_type=names[types])
    drawn = _strongest_edges(table.head(LINKS_DRAWN), tissue, names[types])
    return SpatialCommunication(table, tests, cells, drawn, fdr, tissue.layout.facts)


def _upper_tail(total: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """P(sum ≥ total) for a gamma law with this mean and variance, which allows for its skew."""
    scale = np.where(variance > 0, variance, np.nan) / mean
    return np.maximum(special.gammaincc(mean / scale, total / scale), np.finfo(float).tiny)


def _strongest_edges(links: pd.DataFrame, tissue: Tissue, types: np.ndarray) -> pd.DataFrame:
    graphs = [(slide.rows, slide.distances.tocoo()) for slide in tissue.layout.slides]
    first = np.concatenate([rows[graph.row] for rows, graph in graphs])
    second = np.concatenate([rows[graph.col] for rows, graph in graphs])
    rows = []
    for sender, receiver, protein in links[["sender", "receiver", "protein"]].to_numpy():
        at = tissue.proteins.get_loc(protein)
        sent = tissue.expression[at].toarray()[0] * (types == sender)
        weights = sent[first] * (tissue.activity[at] * (types == receiver))[second]
        best = np.flatnonzero(weights)
        best = best[np.argsort(-weights[best], kind="stable")[:EDGES_DRAWN]]
        ends = tissue.obs.index[first[best]], tissue.obs.index[second[best]], weights[best]
        rows += [(sender, receiver, protein, *edge) for edge in zip(*ends, strict=True)]
    return pd.DataFrame(rows, columns=["sender", "receiver", "protein", "from", "to", "weight"])
