"""Match the user's gene names to a signature's."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from assaykit import notices
from assaykit.errors import InputError, check_choice, listing
from assaykit.io.columns import MISSING, source_of
from assaykit.io.files import PathLike
from assaykit.io.layout import name_key
from assaykit.io.matrix import Matrix
from assaykit.io.tables import read_table

GeneMap: TypeAlias = PathLike | pd.DataFrame | pd.Series | Mapping[str, str]

MIN_SHARED_GENES = 20
SYMBOL_COLUMNS = (
    *("gene_name", "feature_name", "gene_symbol", "gene_symbols", "symbol", "hugo_symbol"),
    *("hgnc_symbol", "external_gene_name", "gene", "description", "name"),
)
_VERSIONED = re.compile(r"^(ENS[A-Z]*\d+)\.\d+$")
_TRANSCRIPT = re.compile(r"ENS[A-Z]*T\d{11}|[NX][MR]_\d")
_BETWEEN_FIELDS = re.compile(r"\||(?<=\d{5})(?:\.\d+)?[_: ]| \(")


@dataclass(frozen=True)
class GeneMatch:
    """How an input's genes become the signature's, in the input's order.

    ``selection`` is input genes × ``rows``: ones that pick a gene, or add up several that a gene
    map sends to one. ``counted`` marks the input genes that enter a sample's total.
    """

    rows: np.ndarray
    selection: sparse.csr_matrix
    counted: np.ndarray

    def on(self, rows: np.ndarray) -> "GeneMatch":
        """The match for a subset of its signature rows, in that order."""
        return GeneMatch(
            rows, self.selection[:, pd.Index(self.rows).get_indexer(rows)], self.counted
        )

    @property
    def averaging(self) -> sparse.csr_matrix:
        """``selection`` for logs and fold changes, which are averaged and not added."""
        return sparse.csr_matrix(self.selection.multiply(1 / self.selection.sum(axis=0)))


class GeneNames:
    """The rule that turns an input's ``var`` into gene symbols."""

    def __init__(
        self,
        signature_genes: pd.Index,
        gene_map: GeneMap | None,
        rule: str,
        *,
        min_shared: int = MIN_SHARED_GENES,
    ) -> None:
        check_choice("gene_names", rule, ("match", "secactpy"))
        self.wanted, self.rule = pd.Index(signature_genes, dtype=object), rule
        self.min_shared = min_shared
        self._folded = self.wanted.str.casefold()
        self._folded_set = set(self._folded)
        self.mapping = None if gene_map is None else self._read_map(gene_map)

    def _overlap(self, names: Any) -> int:
        return len(self._folded_set.intersection(map(str.casefold, names.tolist())))

    def _read_map(self, gene_map: GeneMap) -> pd.DataFrame:
        if isinstance(gene_map, Mapping | pd.Series):
            table = pd.Series(gene_map).rename("to").reset_index()
        else:
            # A header, if there is one, is a harmless pair of names.
            is_frame = isinstance(gene_map, pd.DataFrame)
            table = gene_map if is_frame else read_table(gene_map, header=False)
        if table.shape[1] < 2:
            raise InputError(
                f"{source_of(table)} needs two columns: your gene, and a human symbol."
            )
        return table.astype("string").fillna("").astype(object).map(_unversioned)

    def symbols(self, var: pd.DataFrame) -> pd.DataFrame:
        """Pairs of an input ``position`` and a ``symbol``; ``mapped`` marks the gene map's."""
        keys = list(map(name_key, SYMBOL_COLUMNS))
        columns = [column for key in keys for column in var if name_key(column) == key]
        options = [var.index, *(var[column] for column in columns)]
        options = [pd.Index(names, dtype=object).map(str) for names in options]
        options += _parts(options[0])
        names = max(options, key=self._overlap) if len(options) > 1 else options[0]
        # A gene without a symbol keeps its identifier, so that it is no duplicate of the others.
        names = names.where(~names.str.casefold().isin(MISSING), options[0])
        if self.rule == "secactpy":
            names = names.str.upper().str.replace(r"\..*", "", regex=True)
        pairs = pd.DataFrame({"position": np.arange(len(var)), "symbol": names, "mapped": False})
        if self.mapping is None:
            # A gene's transcripts add up, like genes that a map sends to one.
            return pairs.assign(mapped=all(map(_TRANSCRIPT.match, options[0][:20])))
        mapped = self._mapped(self.mapping, [names.map(_unversioned) for names in options])
        return pd.concat([pairs[~pairs["position"].isin(mapped["position"])], mapped]).sort_values(
            "position", kind="stable", ignore_index=True
        )

    def _mapped(self, table: pd.DataFrame, options: list[pd.Index]) -> pd.DataFrame:
        # Mouse symbols equal human ones but for case, so exact matches decide the direction.
        to = max(table.columns[::-1], key=lambda column: self.wanted.isin(table[column]).sum())
        names, source = max(
            ((names, column) for names in options for column in table.columns if column != to),
            key=lambda pair: pair[0].isin(table[pair[1]]).sum(),
        )
        links = pd.DataFrame({"name": table[source], "symbol": table[to]}).drop_duplicates()
        links = links[~links["symbol"].str.casefold().isin(MISSING)]
        mapped = pd.DataFrame({"position": np.arange(len(names)), "name": names}).merge(links)
        if mapped.empty:
            raise InputError(
                f"The gene map names none of the genes: it has {listing(table[source], 3)}, and "
                f"the data has {listing(names, 3)}."
            )
        return mapped[["position", "symbol"]].assign(mapped=True)

    def is_recognised(self, var: pd.DataFrame) -> bool:
        if self.mapping is None and self._overlap(var.index.map(str)) >= self.min_shared:
            return True
        try:
            return self._overlap(self.symbols(var)["symbol"]) >= self.min_shared
        except InputError:  # The gene map may fit the table's other side.
            return False

    def match_all(
        self, matrices: Sequence[Matrix], totals: Callable[[int], np.ndarray]
    ) -> list[GeneMatch]:
        """Match each input, given a function for its genes' totals. Inputs with the same genes
        share a match, and so keep the same one of two duplicates.
        """
        matches: dict[int, GeneMatch] = {}
        for first, matrix in enumerate(matrices):
            if first not in matches:
                later = range(first, len(matrices))
                alike = [at for at in later if matrices[at].var.index.equals(matrix.var.index)]
                pooled = partial(sum, map(totals, alike))
                matches |= dict.fromkeys(alike, self._match(matrix.var, pooled, matrix.source))
        return [matches[at] for at in range(len(matrices))]

    def _match(self, var: pd.DataFrame, totals: Callable[[], Any], source: str) -> GeneMatch:
        """Match exactly, then ignoring case. Of duplicate genes, the highest total stays."""
        pairs = self.symbols(var)
        counted = np.ones(len(var), dtype=bool)
        plain = pairs[~pairs["mapped"]]
        if plain["symbol"].duplicated().any():
            ranked = plain.iloc[np.argsort(-totals()[plain["position"]], kind="stable")]
            repeats = ranked[ranked["symbol"].duplicated()]
            notices.dropped(
                "duplicate genes", len(repeats), f"{listing(repeats['symbol'], 3)} in {source}"
            )
            counted[repeats["position"]] = False
            pairs = pairs.drop(repeats.index)
        rows = self.wanted.get_indexer(pairs["symbol"])
        if self.rule == "match":
            # Beside a gene map, a name that differs only by case is no orthologue.
            may_fold = (rows < 0) & (pairs["mapped"].to_numpy() | (self.mapping is None))
            self._match_ignoring_case(rows, pairs["symbol"], np.flatnonzero(may_fold), source)
        positions, (columns, shared) = pairs["position"][rows >= 0], pd.factorize(rows[rows >= 0])
        if len(shared) < self.min_shared:
            raise InputError(
                f"{source} shares only {len(shared)} genes with the signature, and at least "
                f"{self.min_shared} are needed. It has {listing(var.index, 3)}; the signature has "
                f"{listing(self.wanted, 3)}. For Ensembl identifiers, transcripts or another "
                "species, pass a table of your names and human symbols with --gene-map."
            )
        entries = np.ones(len(columns)), (positions.to_numpy(), columns)
        return GeneMatch(shared, sparse.csr_matrix(entries, (len(var), len(shared))), counted)

    def _match_ignoring_case(
        self, rows: np.ndarray, symbols: pd.Series, unmatched: np.ndarray, source: str
    ) -> None:
        exact = int((rows >= 0).sum())
        left = np.setdiff1d(np.arange(len(self.wanted)), rows)
        free = dict(zip(self._folded[left], left, strict=True))
        for at, symbol in zip(unmatched, symbols.to_numpy()[unmatched], strict=True):
            rows[at] = free.pop(symbol.casefold(), -1)
        if (folded := int((rows >= 0).sum()) - exact) > exact:
            notices.warn(
                f"{folded:,} genes of {source} match the signature only when case is ignored. If "
                "they are mouse genes, such a match is not always the orthologue; pass a table "
                "of orthologues with --gene-map."
            )


def _parts(names: pd.Index) -> list[pd.Index]:
    """Each field of names such as ``TP53|7157``, ``ENSG00000141510_TP53`` or ``TP53 (7157)``."""
    if not all(map(_BETWEEN_FIELDS.search, names[:: len(names) // 20 + 1])):
        return []
    fields = zip_longest(*(_BETWEEN_FIELDS.split(name, 7) for name in names), fillvalue="")
    return [pd.Index(field, dtype=object).where(pd.Index(field) != "?", "") for field in fields]


def _unversioned(name: str) -> str:
    return _VERSIONED.sub(r"\1", name)
