"""The nine leakage checks. A failed hard check stops the run."""

from typing import Any

import numpy as np
import pandas as pd

from assaykit.errors import InputError, listing
from assaykit.metadata.grouping import project_links
from assaykit.metadata.splitting import PARTS, QUARANTINED, spanning

Checks = dict[str, dict[str, Any]]

USABLE = "usable"
_SHARED = {
    "accession": "sample",
    "text_hash": "text",
    "component": "near-duplicate",
    "group": "group",
}


def assert_separate(table: pd.DataFrame, columns: tuple[str, ...] = tuple(_SHARED)) -> None:
    """Check L3: no sample, text, near-duplicate component or group is in two sets."""
    for column in columns:
        if len(shared := spanning(table, column)):
            rows = table[table[column] == shared.iloc[0]].drop_duplicates("split")
            raise InputError(
                f"Leakage check L3 failed: a {_SHARED[column]} is in more than one of the train, "
                f"validation and test sets ({len(shared):,} in all; for example the samples "
                f"{listing(rows['accession'])}). Restore or correct the split file, or make "
                "another split with --overwrite --new-split."
            )


def share_a_project(table: pd.DataFrame, others: pd.Series) -> np.ndarray:
    """Which rows have a project that one of the ``others`` has too."""
    links = project_links(table["project"].to_numpy(object))
    theirs = links["project"][others.to_numpy()[links["row"]]]
    return np.isin(np.arange(len(table)), links["row"][links["project"].isin(theirs)])


def strays(labelled: pd.DataFrame) -> np.ndarray:
    """Training samples of a project that is mostly held out; a common text drew them across."""
    links = project_links(labelled["project"].to_numpy(object))
    links = links.join(labelled[["text_hash", "split"]].reset_index(drop=True), on="row")
    links = links[links["split"].isin(PARTS)]
    texts = links.drop_duplicates(["project", "text_hash"])
    in_training = (texts["split"] == "train").groupby(texts["project"]).mean()
    stray = links["project"].isin(in_training.index[in_training <= 0.5])
    return np.isin(np.arange(len(labelled)), links["row"][stray & (links["split"] == "train")])


def pool_status(samples: pd.DataFrame, frozen: pd.DataFrame | None) -> pd.Series:
    """Whether each unlabelled text may be pseudo-labelled, or why not."""
    is_labelled = samples["label"] != ""
    held_out = samples["split"].isin([*PARTS[1:], QUARANTINED])
    if frozen is not None:  # A split may hold out samples whose labels are withheld.
        for column in ("accession", "text_hash"):
            named = samples[column].isin(frozen[column][frozen["split"].isin(PARTS[1:])])
            held_out |= named & ~is_labelled
    reasons = {
        "text is labelled": samples["text_hash"].isin(samples["text_hash"][is_labelled]),
        "near a held-out text": samples["cluster"].isin(samples["cluster"][held_out]),
        "in a held-out project": samples["text_hash"].isin(
            samples["text_hash"][share_a_project(samples, held_out)]
        ),
    }
    status = np.select(list(reasons.values()), list(reasons), USABLE).astype(object)
    return pd.Series(status, samples.index).where(~is_labelled, "")


def _sizes(labelled: pd.DataFrame, column: str) -> dict[str, Any]:
    return {
        part: {
            "samples": len(rows),
            "distinct": len(rows.drop_duplicates(["text_hash", "label"])),
            "classes": rows["label"].value_counts().sort_index().to_dict(),
        }
        for part, rows in labelled.groupby(column)
        if part
    }


def _three(sizes: dict[str, Any]) -> str:
    return " / ".join(f"{sizes.get(part, {}).get('samples', 0):,}" for part in PARTS)


def run_checks(samples: pd.DataFrame, facts: dict[str, Any]) -> Checks:
    """Run the checks on a table of split samples.

    ``facts`` holds what only the earlier steps could count: the reader's counts, ``pairs``,
    ``pairs_with_different_labels``, ``threshold``, ``test_similarity`` and ``was_frozen``.
    """
    checks: Checks = {}

    def check(
        number: int, name: str, result: str, passed: bool | None = None, **values: Any
    ) -> None:
        """``passed`` is given for the hard checks; the others only describe."""
        if passed is False:
            raise InputError(
                f"Leakage check L{number} failed. {name}: {result} Train with --overwrite "
                "--new-split, and report this if it happens again."
            )
        hard = passed is not None
        checks[f"L{number}"] = {
            "check": name,
            "hard": hard,
            "passed": True,
            "result": result,
        } | values

    labelled, pool = samples[samples["label"] != ""], samples[samples["label"] == ""]
    used = labelled[labelled["split"].isin(PARTS)]
    repeats = int(labelled["accession"].duplicated().sum())
    overlap = int(pool["accession"].isin(labelled["accession"]).sum())
    check(
        1,
        "Every sample appears once",
        f"{repeats} labelled accessions repeat, and {overlap} are also in the unlabelled pool.",
        repeats == overlap == 0,
        repeated_accessions=repeats,
        labelled_in_pool=overlap,
        merged_repeats=facts["merged_repeats"],
    )

    conflicts = labelled[labelled["conflicting"]]
    counts = {
        name: facts[name] for name in ("placeholder_labels", "unresolved_labels", "empty_texts")
    }
    check(
        2,
        "Placeholders, empty texts and conflicting labels",
        f"{counts['placeholder_labels']:,} placeholder and {counts['unresolved_labels']:,} "
        f"unresolved labels count as unlabelled. {counts['empty_texts']:,} records have no text. "
        f"{conflicts['text_hash'].nunique():,} texts ({len(conflicts):,} samples) have more than "
        "one label; they stay in the test.",
        **counts,
        conflicting_texts=conflicts["text_hash"].nunique(),
        conflicting_samples=len(conflicts),
    )

    assert_separate(labelled)
    shared = {column: len(spanning(labelled, column)) for column in _SHARED}
    check(
        3,
        "No sample, text, near-duplicate or group is in two sets",
        "None is.",
        True,
        shared=shared,
    )

    texts_in = labelled.drop_duplicates("text_hash")["component"].value_counts()
    similarity = np.quantile(facts["test_similarity"], [0.5, 0.99, 1]).round(4).tolist()
    check(
        4,
        "No test text is a near-duplicate of a training text",
        f"{facts['pairs']:,} pairs of labelled texts have a cosine of at least "
        f"{facts['threshold']}, {facts['pairs_with_different_labels']:,} of them with different "
        f"labels; the largest of the {len(texts_in):,} components has {texts_in.max():,} texts. "
        f"For {len(facts['test_similarity']):,} test texts the closest training text has a median "
        f"cosine of {similarity[0]:.3f}, and at most {similarity[2]:.4f}.",
        bool(similarity[2] < facts["threshold"] + 1e-3),
        **{name: facts[name] for name in ("threshold", "pairs", "pairs_with_different_labels")},
        components=len(texts_in),
        largest_component=texts_in.max(),
        test_to_train=dict(zip(("median", "percentile_99", "maximum"), similarity, strict=True)),
    )

    links = project_links(used["project"].to_numpy(object))
    links["group"] = used["group"].to_numpy()[links["row"]]
    spread = links.groupby("project")["group"].agg(["nunique", "size"])
    skipped = spread["size"][spread["nunique"] > 1].sort_values(ascending=False, kind="stable")
    largest = (
        used.drop_duplicates(["text_hash", "label"])["group"].value_counts(normalize=True).max()
    )
    sharing = used["shares_project"][used["split"] == "test"].mean()
    check(
        5,
        "Projects stay together",
        f"{sharing:.1%} of test samples share a project with training. {len(skipped):,} of "
        f"{len(spread):,} projects could not be kept in one group"
        + (f" (the largest: {listing(skipped.index, 3)})" if len(skipped) else "")
        + f". The largest of {used['group'].nunique():,} groups has {largest:.1%} of distinct "
        "texts.",
        test_share_with_training_project=sharing,
        samples_without_project=int((used["project"] == "").sum()),
        groups=used["group"].nunique(),
        largest_group_share=largest,
        skipped_projects=skipped.to_dict(),
    )

    sizes = _sizes(labelled, "split")
    check(
        6,
        "The split is frozen",
        f"{'Taken from an earlier' if facts['was_frozen'] else 'Saved in'} split.tsv: "
        f"{_three(sizes)} samples in train / validation / test, and "
        f"{len(labelled) - len(used):,} quarantined.",
        reused=facts["was_frozen"],
        sets=sizes,
    )

    fitted = samples[samples["fold"] >= 0]
    outsiders = int((fitted["split"] != "train").sum())
    torn = int((fitted.groupby("group")["fold"].nunique() > 1).sum())
    check(
        7,
        "Only training rows are fitted",
        f"Scaling, vocabulary and coefficients come from {len(fitted):,} samples, of which "
        f"{outsiders} are held out; {torn} groups span folds. Only compare scores the test set.",
        outsiders == torn == 0,
        samples=len(fitted),
        distinct=len(fitted.drop_duplicates(["text_hash", "label"])),
        held_out_samples_fitted=outsiders,
        groups_spanning_folds=torn,
    )

    texts = pool.drop_duplicates("text_hash")
    usable = texts[texts["pool_status"] == USABLE]
    held_out = used[used["split"] != "train"]
    near = int(usable["cluster"].isin(held_out["cluster"]).sum())
    excluded = texts["pool_status"][texts["pool_status"] != USABLE].value_counts().to_dict()
    check(
        8,
        "The unlabelled pool is apart from validation and test",
        f"{len(usable):,} of {len(texts):,} unlabelled texts may be pseudo-labelled"
        + "".join(f"; {count:,} left out ({reason})" for reason, count in excluded.items())
        + ".",
        near == 0,
        usable_texts=len(usable),
        excluded_texts=excluded,
    )

    sizes = _sizes(labelled, "split_taxon")
    check(
        9,
        "A second split holds whole taxa out",
        f"{_three(sizes)} samples in train / validation / test; "
        f"{sizes.get('excluded', {}).get('samples', 0):,} are excluded as their text is in "
        "training."
        if sizes
        else "Not made: the records name too few taxa.",
        spanning(labelled, "taxon", "split_taxon").empty,
        sets=sizes,
    )
    return checks
