"""From files of records to one row per sample: its text, label, project and taxon."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, listing, suggestion
from assaykit.metadata import labels as labelling
from assaykit.metadata.decisions import read_decisions
from assaykit.metadata.grouping import inferred_projects, project_names
from assaykit.metadata.plan import Plan
from assaykit.metadata.records import (
    Paths,
    RecordStream,
    joined_batches,
    merge_repeats,
    no_text_error,
)
from assaykit.metadata.text import (
    DEFAULT_FIELDS,
    Fields,
    columns_of,
    distinct_texts,
    fields_for,
    filled_fields,
    text_hash,
    usual_columns,
    whole_number,
)

_CONTEXT = ("bioproject", "uid", "center_name", "taxon_id", "organism", "host_taxid")


@dataclass(frozen=True)
class Samples:
    """The samples that have text, and what was learned on the way to them.

    ``table`` has ``accession``, ``text``, ``text_hash``, ``label`` ("" if none), the ``value``
    that gave it, ``project``, ``taxon``, and ``filled``, the tags of the fields that have text.
    """

    table: pd.DataFrame
    classes: list[str]
    fields: Fields
    decisions: pd.DataFrame
    counts: dict[str, int]


def _require(records: pd.DataFrame, stream: RecordStream, names: list[str]) -> None:
    for name in names:
        if name not in records:
            raise InputError(
                f"{listing(stream.paths, 3)} has no column {name!r}; "
                f"{suggestion(name, stream.available)}"
            )


def _told_apart(stream: RecordStream, files: dict[Path, set[str]]) -> Iterator[pd.DataFrame]:
    """Batches in which row 1 of one file is not taken for row 1 of another."""
    for batch in stream:
        if file := stream.local_file:
            names = batch["accession"]
            files.setdefault(file, set()).update(names)
            number = list(files).index(file)
            earlier = list(files.values())[:number]
            taken = [any(name in used for used in earlier) for name in names]
            batch = batch.assign(accession=names.mask(taken, f"file{number + 1}:" + names))
        yield batch


def _described(records: pd.DataFrame, fields: Fields, plan: Plan) -> pd.DataFrame:
    """Each record's text, stated projects and taxon."""
    absent = pd.Series("", records.index, object)
    rows, texts = distinct_texts(records, fields)
    taxon = records.get("taxon_id", absent)
    codes, taxa = pd.factorize(taxon)
    taxon = pd.Series(np.array([whole_number(name) for name in taxa], object)[codes], records.index)
    return records.reindex(columns=["accession", "uid", "center_name"], fill_value="").assign(
        text=texts[rows],
        bioproject=records.get(plan.group_by or "bioproject", absent),
        taxon=taxon.where(taxon != "", records.get("organism", absent)),
    )


def _one_row_each(table: pd.DataFrame) -> pd.DataFrame:
    labelled = table.loc[table["label"] != "", ["accession", "label"]].drop_duplicates()
    torn = labelled["accession"][labelled["accession"].duplicated()]
    if len(torn):
        raise InputError(
            f"Leakage check L1 failed: {listing(torn.unique(), 3)} appear more than once, with "
            "different labels. Keep one row for each, or name the column that identifies a "
            "sample with --id."
        )
    merged = merge_repeats(table)
    notices.dropped("repeats of a sample", len(table) - len(merged), "their first text is used")
    return merged


def read_samples(paths: Paths, plan: Plan) -> Samples:
    """Read records, label them, build their texts and find their projects."""
    label = plan.label or "host"
    labelling.refuse_label_sources(plan.text, label)
    overrides = read_decisions(plan.decisions)
    candidates = plan.text or [*columns_of(DEFAULT_FIELDS), "text"]
    grouped_by = [plan.group_by] if plan.group_by not in (None, "none") else []
    wanted = [*candidates, label, "is_human", *grouped_by, *_CONTEXT]
    stream = RecordStream(paths, wanted, plan.id)
    files: dict[Path, set[str]] = {}
    records = joined_batches(_told_apart(stream, files))

    fields = fields_for(plan.text or [name for name in usual_columns(records) if name != label])
    _require(records, stream, [*plan.text, *grouped_by])
    table = _described(records, fields, plan)
    if not (table["text"] != "").any():
        raise no_text_error(stream, columns_of(fields), "Name the free-text columns with --text.")
    if plan.label is None and "host" not in records:
        if "is_human" not in records:
            raise InputError(
                f"{listing(stream.paths, 3)} has no host column. Name the column to learn with "
                f"--label; there are {listing(stream.available, 12)}."
            )
        label = "is_human"
    _require(records, stream, [label])
    labelling.refuse_label_copies(records, columns_of(fields), label)
    if labelling.is_host_column(label):
        labels = labelling.host_labels(records[label], records.get("host_taxid"), overrides)
    else:
        labels = labelling.column_labels(records[label], overrides, f"The column {label!r}")
    table["label"], table["value"] = labels.values, records[label]

    if plan.negatives:
        negatives = _told_apart(RecordStream(plan.negatives, wanted, plan.id), files)
        extra = _described(joined_batches(negatives), fields, plan)
        if not (extra["text"] != "").any():
            raise InputError(
                f"{listing(plan.negatives, 3)} has no text in {listing(columns_of(fields))}, so it "
                "adds no negatives. Give its columns the names that the other records use."
            )
        table = pd.concat(
            [table, extra.assign(label=_negative(table, plan), value="")], ignore_index=True
        )
    n_records, table = len(table), _one_row_each(table)
    counts = {"records": n_records, "merged_repeats": n_records - len(table)}
    table["project"] = project_names(table["bioproject"], bioproject=plan.group_by is None)
    if plan.group_by is None:
        unlinked = table["project"] == ""
        table.loc[unlinked, "project"] = inferred_projects(table[unlinked])
    counts["empty_texts"] = int((table["text"] == "").sum())
    notices.dropped("records with no text", counts["empty_texts"])
    # In a fixed order, so that the order of the records cannot change any result.
    table = table[table["text"] != ""].sort_values(["text", "accession"], ignore_index=True)
    rows, texts = pd.factorize(table["text"])
    table["text_hash"] = np.array([text_hash(text) for text in texts], object)[rows]
    table["filled"] = np.array(filled_fields(texts, fields), object)[rows]
    table["text"] = table.groupby("text_hash")["text"].transform("first")

    decisions = labels.decisions.sort_values(["count", "value"], ascending=[False, True])
    placeholders = (decisions["decision"] == "missing") & (decisions["value"] != "")
    counts["placeholder_labels"] = int(decisions["count"][placeholders].sum())
    counts["unresolved_labels"] = int(
        decisions["count"][decisions["decision"] == "unresolved"].sum()
    )
    classes = labelling.ordered_classes(table["label"], label, plan.positive)
    names = ["accession", "text", "text_hash", "label", "value", "project", "taxon", "filled"]
    return Samples(table[names], classes, fields, decisions, counts)


def _negative(table: pd.DataFrame, plan: Plan) -> str:
    """The class that extra negatives join."""
    found = set(table["label"]) - {""}
    for pair in (("not_human", "human"), ("negative", "positive")):
        if found <= set(pair):
            return pair[0]
    classes = labelling.ordered_classes(table["label"], plan.label or "host", plan.positive)
    if len(classes) > 2:
        raise InputError("--negatives needs a label with two classes. Label those records instead.")
    return classes[0]
