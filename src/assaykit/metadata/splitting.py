"""The train, validation and test sets: made once, frozen, and extended as rows are added."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io.columns import find_column, numbers, optional_column, place
from assaykit.io.files import PathLike
from assaykit.io.tables import read_table
from assaykit.metadata.grouping import capped_groups, project_links
from assaykit.metadata.records import LOOSE_IDENTIFIERS, SOURCES, UNNAMED_ROW
from assaykit.metadata.similarity import Components
from assaykit.metadata.text import value_key
from assaykit.validation.splits import split

PARTS = ("train", "validation", "test")
QUARANTINED = "quarantined"
FROZEN_COLUMNS = ["accession", "group", "split", "split_taxon", "text_hash"]
# One for validation, one for the test, and two so that training can be cross-validated.
MIN_GROUPS = 4
LARGE_TAXON = 0.05
_PARTS = {"training": "train", "testing": "test"} | dict.fromkeys(("val", "valid", "dev"), PARTS[1])


def read_frozen(path: PathLike) -> pd.DataFrame:
    """Read a ``split.tsv``, or any table of accessions and their sets.

    What it leaves out is "" or, for the group, -1; :func:`completed` fills that in.
    """
    table = read_table(path, expect=[*FROZEN_COLUMNS, *SOURCES["accession"]])

    def cells(*names: str) -> pd.Series:
        found = optional_column(table, *names)
        return table[found].astype(str) if found else pd.Series("", table.index, object)

    def parts(name: str) -> pd.Series:
        spelled = {part: value_key(part).rstrip(".") for part in cells(name).unique()}
        return cells(name).map({part: _PARTS.get(key, key) for part, key in spelled.items()})

    identifier = find_column(table, *SOURCES["accession"], *LOOSE_IDENTIFIERS)
    part = find_column(table, "split", "set")
    named = {"accession": cells(identifier), "split": parts(part)}
    named |= {"split_taxon": parts("split_taxon"), "text_hash": cells("text_hash").str.lower()}
    frozen = pd.DataFrame(named, dtype=object)
    group = optional_column(table, "group", "group_id")
    frozen["group"] = numbers(table, group).astype(np.int64) if group else -1
    frozen = frozen.drop_duplicates(["accession", "text_hash", "split"])
    for bad, column, problem in (
        (~frozen["split"].isin([*PARTS, QUARANTINED]), part, f"is none of {listing(PARTS)}"),
        (frozen.duplicated(["accession", "text_hash"]), identifier, "is in another set above"),
    ):
        if bad.any():
            row = table.index.get_loc(bad.idxmax())
            raise InputError(
                f"{place(table, row, column)} holds {table[column].iat[row]!r}, which {problem}. "
                "Correct it, or make another split with --new-split."
            )
    return frozen


def completed(frozen: pd.DataFrame, labelled: pd.DataFrame, cap: float) -> pd.DataFrame:
    """A split with the texts and groups that it left out; rows that cannot have them go.

    Whoever typed it could not see which texts are the same, so those that it divides give way.
    """
    if (frozen["text_hash"] != "").all() and (frozen["group"] >= 0).any():
        return frozen
    hashes = frozen["accession"].map(labelled.set_index("accession")["text_hash"])
    frozen = frozen.assign(text_hash=frozen["text_hash"].where(frozen["text_hash"] != "", hashes))
    frozen = frozen.dropna().drop_duplicates(["accession", "text_hash"])
    frozen.loc[_giving_way(frozen, "text_hash"), "split"] = QUARANTINED
    if (frozen["group"] >= 0).any():
        return frozen
    own = labelled[["accession", "text_hash"]].assign(own=group_samples(labelled, cap))
    frozen = frozen.merge(own)
    groups = frozen.groupby(["own", "split"]).ngroup()
    return frozen.assign(group=groups).drop(columns="own")


def _giving_way(rows: pd.DataFrame, column: str) -> pd.Index:
    """The rows whose value is in a later set too: the test set stays as it is."""
    rank = rows["split"][rows["split"].isin(PARTS)].map(PARTS.index)
    return rank.index[rank < rank.groupby(rows[column]).transform("max")]


def spanning(table: pd.DataFrame, column: str, parts: str = "split") -> pd.Series:
    """The values of a column that occur in more than one of the three sets."""
    places = table.loc[table[parts].isin(PARTS), [column, parts]].drop_duplicates()
    return places[column][places[column].duplicated()].drop_duplicates()


def pair_shares(labelled: pd.DataFrame) -> np.ndarray:
    """Weights under which each distinct pair of text and label counts once."""
    pairs = labelled.groupby(["text_hash", "label"], sort=False).ngroup().to_numpy()
    return 1 / np.bincount(pairs)[pairs]


def group_samples(labelled: pd.DataFrame, cap: float) -> np.ndarray:
    components, projects = labelled["component"].to_numpy(), labelled["project"].to_numpy(object)
    return capped_groups(components, projects, cap=cap, weights=pair_shares(labelled))


def rare_classes(labelled: pd.DataFrame) -> pd.Series:
    """The number of groups of each class that has too few."""
    counts = labelled.groupby("label")["group"].nunique()
    return counts[counts < MIN_GROUPS]


def balanced_split(
    labelled: pd.DataFrame, groups: pd.Series, fixed: pd.Series, seed: int
) -> np.ndarray:
    """Divide groups so that each class is in proportion both by distinct text and by sample."""
    distinct = np.flatnonzero(~labelled.duplicated(["text_hash", "label"]))
    rows = np.concatenate([np.arange(len(labelled)), distinct])
    labels = labelled["label"].to_numpy(object)[rows]
    labels[len(labelled) :] += " "
    parts = split(labels, groups.to_numpy()[rows], fixed=fixed.to_numpy(object)[rows], seed=seed)
    return parts.to_numpy(object)[: len(labelled)]


def _homes(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The split and a group of each value of a column that lies in one set only."""
    rows = rows[rows["split"].isin(PARTS)]
    rows = rows[~rows[column].isin(spanning(rows, column))]
    return rows.drop_duplicates(column).set_index(column)[["split", "group"]]


def _separate(table: pd.DataFrame, regroup: Callable[[pd.DataFrame], np.ndarray]) -> None:
    """Quarantine the rows that make near-duplicates of texts in different sets, in place."""
    torn = table["component"].isin(spanning(table, "component"))
    table.loc[torn & (table["split"] == ""), "split"] = QUARANTINED
    torn &= table["split"].isin(PARTS)
    if torn.any():
        table.loc[torn, "component"] = regroup(table[torn]) + table["component"].max() + 1
        # What is still joined looked distinct to an earlier model.
        table.loc[_giving_way(table[torn], "component"), "split"] = QUARANTINED


def _inherit(table: pd.DataFrame, is_new: pd.Series, frozen: pd.DataFrame, cap: float) -> None:
    """Give new rows the split of their texts and projects, or quarantine them, in place."""
    links = project_links(table["project"].to_numpy(object))
    links = links.join(table[["split", "group"]], on="row").assign(
        new=is_new.to_numpy()[links["row"]]
    )
    new = table[is_new & (table["split"] != QUARANTINED)]
    named = frozen[~frozen["accession"].str.contains(UNNAMED_ROW)]
    by_text = new[["component"]].join(_homes(table, "component"), on="component", how="inner")
    new_links = links[links["row"].isin(new.index)].set_index("row")[["project"]]
    claims = pd.concat(
        [
            by_text,
            new_links.join(_homes(links[~links["new"]], "project"), on="project", how="inner"),
            new[["accession"]].join(_homes(named, "accession"), on="accession", how="inner"),
        ]
    )[["split", "group"]]
    bridges = spanning(claims.rename_axis("row").reset_index(), "row")
    table.loc[bridges, "split"] = QUARANTINED
    new = new.drop(index=bridges)
    if new.empty:
        return
    claims = claims[~claims.index.duplicated()].reindex(new.index)
    claims["own"] = group_samples(new, cap) + max(frozen["group"].max(), 0) + 1
    votes = claims.dropna().value_counts(["own", "split", "group"]).reset_index()
    winners = (
        votes.drop_duplicates("own").set_index("own").reindex(claims["own"]).set_axis(new.index)
    )
    parts = winners["split"].where(winners["split"].notna(), "")
    table.loc[new.index, "split"] = parts.where(
        claims["split"].isna() | (claims["split"] == parts), QUARANTINED
    )
    groups = (
        claims["group"].astype(float).fillna(winners["group"].astype(float)).fillna(claims["own"])
    )
    table.loc[new.index, "group"] = groups.astype(np.int64)


def extend_split(
    labelled: pd.DataFrame,
    frozen: pd.DataFrame,
    regroup: Callable[[pd.DataFrame], np.ndarray],
    *,
    cap: float,
) -> pd.DataFrame:
    """Add ``split`` and ``group`` from a frozen split; the split is "" in wholly new groups.

    ``regroup`` finds the near-duplicate components among some of the rows alone.
    """
    table = labelled.merge(frozen[["accession", "text_hash", "split", "group"]], how="left")
    is_new = table["split"].isna()
    same_text = _homes(frozen, "text_hash").reindex(table["text_hash"]).set_axis(table.index)
    for column, unknown in (("split", ""), ("group", -1)):
        known = table[column].where(~is_new, same_text[column])
        table[column] = known.where(known.notna(), unknown).astype(
            object if column == "split" else np.int64
        )
    _separate(table, regroup)
    _inherit(table, is_new, frozen, cap)

    kept = table["split"] != QUARANTINED
    notices.dropped(
        "records that would link two of the train, validation and test sets",
        int((~kept).sum()),
        "they are marked quarantined in split.tsv",
    )
    # Within a set, groups that now share a component become one.
    groups = table["group"][kept]
    codes = pd.factorize(groups)[0]
    merged = Components(len(groups))
    merged.join(
        np.stack(
            [codes, pd.Series(codes, groups.index).groupby(table["component"]).transform("first")]
        )
    )
    table.loc[kept, "group"] = groups.groupby(merged.labels()[codes]).transform("min")
    table.loc[~kept, "group"] = -1
    return table


def taxon_split(labelled: pd.DataFrame, frozen: pd.DataFrame | None, seed: int) -> np.ndarray:
    """A second split that holds whole taxa out; all "" where the taxa do not allow one.

    Large and unnamed taxa stay in training. A held-out row whose text component is also in
    training is "excluded".
    """
    taxa = labelled["taxon"]
    fixed = pd.Series("", labelled.index, object)
    if frozen is not None:
        earlier = labelled[["accession", "taxon"]].merge(frozen[frozen["split_taxon"].isin(PARTS)])
        fixed = taxa.map(earlier.groupby("taxon")["split_taxon"].first()).astype(object)
        fixed = fixed.where(fixed.notna(), "")
    is_large = taxa.map(taxa.value_counts(normalize=True)) > LARGE_TAXON
    fixed[(fixed == "") & (is_large | (taxa == ""))] = "train"
    try:
        parts = balanced_split(labelled, taxa, fixed, seed)
    except InputError:
        return np.full(len(labelled), "", object)
    seen = labelled["component"].isin(labelled["component"][parts == "train"]).to_numpy()
    return np.where(seen & (parts != "train"), "excluded", parts)


def frozen_table(labelled: pd.DataFrame, earlier: pd.DataFrame | None) -> pd.DataFrame:
    """The rows of ``split.tsv``. Samples that have left the input keep their place."""
    table = labelled[FROZEN_COLUMNS]
    if earlier is not None:
        is_whole = (earlier["text_hash"] != "") & (earlier["group"] >= 0).any()
        table = pd.concat([table, earlier[is_whole]])
    table = table.drop_duplicates(["accession", "text_hash"])
    return table.sort_values(["accession", "text_hash"])[FROZEN_COLUMNS]
