"""Variants of several homologs, described by mutations away from one reference wildtype."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from assaykit import notices
from assaykit.epistasis.notation import (
    LETTERS,
    Substitutions,
    Where,
    letter_codes,
    row_number,
    site_label,
    site_order,
)
from assaykit.errors import InputError, listing, suggestion

UNKNOWN = -1
Wildtypes = Mapping[str, Any]  # By condition: a sequence from site 1, or letters by site.


@dataclass(frozen=True)
class Design:
    """Encoded variants. Each substitution gains one mutation and loses another.

    Mutation number ``n_mutations`` stands for the reference's own letter, whose effect is 0: it
    is what a substitution loses at an identical site, and what a reversion gains.
    """

    n_mutations: int
    n_conditions: int
    condition: np.ndarray
    row: np.ndarray
    gained: np.ndarray
    lost: np.ndarray

    def __len__(self) -> int:
        return len(self.condition)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of substitutions in each variant."""
        return np.bincount(self.row, minlength=len(self))

    def take(self, rows: np.ndarray) -> "Design":
        sizes = self.sizes[rows]
        row = np.repeat(np.arange(len(rows)), sizes)
        moved = np.cumsum(self.sizes)[rows] - np.cumsum(sizes)
        entry = np.arange(len(row)) + moved[row]
        shape = self.n_mutations, self.n_conditions
        return Design(*shape, self.condition[rows], row, self.gained[entry], self.lost[entry])

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """z, variants × (mutation, condition): +1 where gained and -1 where lost."""
        mutation = np.column_stack([self.gained, self.lost]).ravel()
        real = np.flatnonzero((mutation >= 0) & (mutation < self.n_mutations))
        row = self.row[real // 2]
        column = mutation[real] * self.n_conditions + self.condition[row]
        starts = np.concatenate([[0], np.cumsum(np.bincount(row, minlength=len(self)))])
        return sparse.csr_array(
            (1.0 - 2 * (real % 2), column.astype(np.int32), starts.astype(np.int32)),
            shape=(len(self), self.n_mutations * self.n_conditions),
        )

    @cached_property
    def times_seen(self) -> np.ndarray:
        """Variants that gain or lose each mutation, mutations × conditions."""
        counts = np.bincount(self.matrix.indices, minlength=self.matrix.shape[1])
        return counts.reshape(self.n_mutations, self.n_conditions)

    @property
    def measured(self) -> np.ndarray:
        """The mutation that each substitution gains, or for a reversion, undoes."""
        return np.where(self.gained == self.n_mutations, self.lost, self.gained)

    def shows_shift(self, encoding: "Encoding") -> np.ndarray:
        """Mutations × conditions: whether the data compare the effect with the reference's.

        Where wildtypes differ, only the reversion ties a condition's letters to the reference's.
        """
        seen = np.zeros((self.n_mutations, self.n_conditions), bool)
        seen[self.measured, self.condition[self.row]] = True
        tied = np.ones((len(encoding.sites), self.n_conditions), bool)
        bundle, condition = np.nonzero(encoding.bundles)
        tied[encoding.site[bundle], condition] = seen[bundle, condition]
        return seen & tied[encoding.site] & seen[:, :1]

    def fingerprints(self, seed: int = 0) -> np.ndarray:
        """64 bits per variant, equal for equal substitutions in any condition or row."""
        rng = np.random.default_rng(seed)
        gained, lost = rng.integers(0, 2**64, (2, self.n_mutations + 1), dtype=np.uint64)
        prints = np.zeros(len(self), np.uint64)
        np.add.at(prints, self.row, gained[self.gained] + lost[self.lost])
        return prints

    def linked(self) -> np.ndarray:
        """A label per mutation, and last the reference's letter, shared by those compared.

        The effect of a substitution is known only if both its letters have the same label.
        """
        label = np.arange(self.n_mutations + 1)
        label[self.gained[self.lost == self.n_mutations]] = self.n_mutations
        other = self.lost != self.n_mutations
        if not other.any():
            return label
        from scipy.sparse.csgraph import connected_components

        edges = np.ones(other.sum()), (label[self.gained[other]], label[self.lost[other]])
        graph = sparse.csr_array(edges, shape=(len(label), len(label)))
        return connected_components(graph, directed=False)[1][label]

    def explained_by(self, linked: np.ndarray) -> np.ndarray:
        """A mask of the variants whose every substitution has a known effect."""
        unknown = (self.gained < 0) | (self.lost < 0) | (linked[self.gained] != linked[self.lost])
        return np.bincount(self.row[unknown], minlength=len(self)) == 0


@dataclass(frozen=True)
class Encoding:
    """The conditions (the reference first), their wildtypes, and the mutations with parameters.

    ``wildtypes`` is conditions × sites, -1 where unknown. ``origin`` is the letter that names a
    site's mutations: the reference's, or where that is unknown, another condition's.
    """

    conditions: Sequence[str]
    sites: Sequence[str]
    wildtypes: np.ndarray
    origin: np.ndarray
    site: np.ndarray
    mutant: np.ndarray

    @cached_property
    def mutations(self) -> pd.DataFrame:
        """The wildtype letter, site and mutant letter of each mutation, indexed by name."""
        letters, sites = np.array(list(LETTERS), object), np.array(self.sites, object)
        parts = letters[self.origin[self.site]], sites[self.site], letters[self.mutant]
        names = pd.Index(parts[0] + parts[1] + parts[2], name="mutation")
        return pd.DataFrame(dict(zip(("wildtype", "site", "mutant"), parts, strict=True)), names)

    @cached_property
    def bundles(self) -> np.ndarray:
        """Mutations × conditions: whether the condition's wildtype carries the mutation."""
        return np.ascontiguousarray((self.wildtypes[:, self.site] == self.mutant).T)

    @cached_property
    def kinds(self) -> np.ndarray:
        """Missense (0), gap (1), stop (2), or a difference between wildtypes (3)."""
        special = np.maximum(self.mutant - LETTERS.index("-") + 1, 0)
        return np.where(self.bundles.any(axis=1), 3, special)

    def site_table(self) -> pd.DataFrame:
        """Each condition's wildtype letter by site, missing where nothing shows it."""
        letters = np.array([*LETTERS, None], object)[self.wildtypes.T]
        columns = [f"wildtype_{name}" for name in self.conditions]
        return pd.DataFrame(letters, pd.Index(self.sites, name="site"), columns)

    def encode(
        self, parsed: Substitutions, condition: np.ndarray, where: Where = row_number
    ) -> Design:
        """Encode variants; a letter without a parameter becomes -1."""
        number = np.full((len(self.sites) + 1, len(LETTERS)), UNKNOWN)  # Last: unknown sites.
        number[np.arange(len(self.sites)), self.origin] = len(self.site)
        number[self.site, self.mutant] = np.arange(len(self.site))
        site = pd.Index(self.sites).get_indexer(list(parsed.sites))[parsed.site]
        expected = np.where(site < 0, UNKNOWN, self.wildtypes[condition[parsed.row], site])
        if len(wrong := np.flatnonzero((expected != UNKNOWN) & (expected != parsed.wildtype))):
            entry, row = wrong[0], parsed.row[wrong[0]]
            raise InputError(
                f"{where(row)}: {parsed.name(entry)} does not start from the wildtype of "
                f"{self.conditions[condition[row]]!r}, which has {LETTERS[expected[entry]]} there. "
                "Write substitutions against the condition's own wildtype, in the shared numbering."
            )
        gained, lost = number[site, parsed.mutant], number[site, parsed.wildtype]
        return Design(len(self.site), len(self.conditions), condition, parsed.row, gained, lost)


def observed_wildtypes(
    parsed: Substitutions, condition: np.ndarray, conditions: Sequence[str], *, where: Where
) -> np.ndarray:
    """The wildtype letters that substitutions show, conditions × sites. Refuses a conflict."""
    shape = len(conditions), len(parsed.sites), len(LETTERS)
    cell = condition[parsed.row] * len(parsed.sites) + parsed.site
    votes = np.bincount(cell * len(LETTERS) + parsed.wildtype, minlength=int(np.prod(shape)))
    letters = votes.reshape(shape).argmax(axis=2)
    if len(wrong := np.flatnonzero(letters.ravel()[cell] != parsed.wildtype)):
        entry, row = wrong[0], parsed.row[wrong[0]]
        other = np.argmax((cell == cell[entry]) & (parsed.wildtype != parsed.wildtype[entry]))
        raise InputError(
            f"{where(row)}: {parsed.name(entry)} conflicts with {parsed.name(int(other))} "
            f"({where(parsed.row[other])}) about the wildtype letter of "
            f"{conditions[condition[row]]!r} at site {parsed.sites[parsed.site[entry]]}. "
            "Correct it, or give different proteins different conditions."
        )
    return np.where(votes.reshape(shape).any(axis=2), letters, UNKNOWN)


def letters_by_site(name: str, wildtype: Any) -> dict[str, int]:
    """One condition's wildtype, given as a sequence from site 1 or as letters by site."""
    pairs = enumerate(wildtype, 1) if isinstance(wildtype, str) else wildtype.items()
    letters = {}
    for site, letter in pairs:
        if pd.isna(letter) or letter == "":
            continue
        codes = letter_codes(str(letter))
        if len(codes) != 1 or codes[0] < 0:
            raise InputError(
                f"The wildtype of {name!r} has {str(letter)[:20]!r} at site {site}. "
                "Use one amino-acid letter, * or -."
            )
        letters[site_label(site)] = int(codes[0])
    return letters


def wildtypes_of(given: Wildtypes, conditions: Sequence[str]) -> dict[str, Any]:
    """The given wildtypes that belong to these conditions, whatever the case of their names."""
    spelling = {name.casefold(): name for name in conditions}
    folded = {str(name).casefold(): letters for name, letters in given.items()}
    return {spelling[name]: letters for name, letters in folded.items() if name in spelling}


def known_wildtypes(
    parsed: Substitutions, observed: np.ndarray, conditions: Sequence[str], *, given: Wildtypes
) -> tuple[list[str], np.ndarray]:
    """Sites and wildtype letters: those given, or else those that substitutions show."""
    stated = {
        name: letters_by_site(name, letters)
        for name, letters in wildtypes_of(given, conditions).items()
    }
    if given and not stated:
        name = str(next(iter(given)))
        raise InputError(
            f"There is a wildtype for {name!r}, which is not a condition; "
            + suggestion(name, conditions)
        )
    sites = sorted(set(parsed.sites).union(*stated.values()), key=site_order)
    index = pd.Index(sites)
    wildtypes = np.full((len(conditions), len(sites)), UNKNOWN, np.int8)
    wildtypes[:, index.get_indexer(list(parsed.sites))] = observed
    for letters, name in zip(wildtypes, conditions, strict=True):
        if name in stated:
            letters[index.get_indexer(list(stated[name]))] = list(stated[name].values())
    shown = (wildtypes != UNKNOWN).any(axis=0)
    return index[shown].tolist(), wildtypes[:, shown]


def _multidms_sites(
    parsed: Substitutions, condition: np.ndarray, wildtypes: np.ndarray, site: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sites that multidms drops: with an unknown wildtype, and with an unmeasured bundle."""
    unknown = (wildtypes == UNKNOWN).any(axis=0)
    left = ~parsed.rows_with(unknown[site])[parsed.row]
    seen = np.zeros((*wildtypes.shape, len(LETTERS)), bool)
    seen[condition[parsed.row[left]], site[left], parsed.mutant[left]] = True
    everywhere = np.arange(wildtypes.shape[1])
    forward = seen[0, everywhere, wildtypes]
    reversion = seen[:, everywhere, wildtypes[0]]
    return unknown, ~unknown & ((wildtypes != wildtypes[0]) & ~(forward & reversion)).any(axis=0)


def build_encoding(
    parsed: Substitutions,
    condition: np.ndarray,
    conditions: Sequence[str],
    *,
    wildtypes: Wildtypes | None = None,
    multidms_sites: bool = False,
    where: Where = row_number,
) -> tuple[Encoding, Design, np.ndarray]:
    """Learn the encoding from variants. Returns it, the encoded rows, and the mask of rows kept."""
    observed = observed_wildtypes(parsed, condition, conditions, where=where)
    sites, letters = known_wildtypes(parsed, observed, conditions, given=wildtypes or {})
    site = pd.Index(sites).get_indexer(list(parsed.sites))[parsed.site]
    keep, usable = np.ones(parsed.n_rows, bool), np.ones(len(sites), bool)
    if multidms_sites:
        reasons = "never mutated in some condition", "where a wildtype difference is unmeasured"
        rules = _multidms_sites(parsed, condition, letters, site)
        for reason, bad in zip(reasons, rules, strict=True):
            touched = keep & parsed.rows_with(bad[site])
            detail = f"sites {listing(np.array(sites)[bad])}"
            notices.dropped(f"rows that touch a site {reason}", touched.sum(), detail)
            keep, usable = keep & ~touched, usable & ~bad
    everywhere = np.arange(len(sites))
    origin = letters[np.argmax(letters != UNKNOWN, axis=0), everywhere]
    present = np.zeros((len(sites), len(LETTERS) + 1), bool)  # The last column takes unknowns.
    present[site[keep[parsed.row]], parsed.mutant[keep[parsed.row]]] = True
    present[everywhere, letters] = usable
    present[everywhere, origin] = False
    encoding = Encoding(conditions, sites, letters, origin, *np.nonzero(present[:, :-1]))
    design = encoding.encode(parsed, condition, where)
    return encoding, design if keep.all() else design.take(np.flatnonzero(keep)), keep
