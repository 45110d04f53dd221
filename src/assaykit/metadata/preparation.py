"""The first stage of training: group the samples, split them, and check for leaks."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.metadata import leakage, splitting
from assaykit.metadata.embedding import Embedder
from assaykit.metadata.fitting import Examples, side_by_side
from assaykit.metadata.model import Features
from assaykit.metadata.ngrams import Ngrams, count_ngrams
from assaykit.metadata.plan import Plan
from assaykit.metadata.samples import Samples
from assaykit.metadata.similarity import (
    Components,
    near_duplicates,
    nearest_similarity,
    similar_pairs,
)
from assaykit.validation.splits import make_folds

SIMILARITY_SAMPLE = 2000


class Corpus:
    """The distinct texts of a table of samples, with features that are made on first use."""

    def __init__(
        self, samples: pd.DataFrame, embedder: Embedder | None, scheduler: Any = None
    ) -> None:
        distinct = samples.drop_duplicates("text_hash")
        self.hashes, self.texts = pd.Index(distinct["text_hash"]), distinct["text"].tolist()
        self.embedder, self.scheduler = embedder, scheduler

    @cached_property
    def ngrams(self) -> Ngrams:
        return count_ngrams(self.texts)

    @cached_property
    def vectors(self) -> np.ndarray:
        """Embeddings, or without a model, sketches of the texts' spelling."""
        if self.embedder is None:
            return self.ngrams.sketch()
        return self.embedder.vectors(self.texts, self.scheduler)

    def rows(self, table: pd.DataFrame) -> np.ndarray:
        return self.hashes.get_indexer(table["text_hash"])

    def features(self, table: pd.DataFrame) -> Features:
        return Features(self.ngrams, self.vectors if self.embedder else None).take(self.rows(table))

    def examples(self, pairs: pd.DataFrame, classes: list[str], weights: str | None) -> Examples:
        """Examples from :func:`distinct_pairs`, weighted equally or by their number of samples."""
        counts = pairs["samples"].to_numpy(float)
        relative = counts / counts.mean() if weights == "counts" else np.ones(len(pairs))
        return Examples(self.features(pairs), class_codes(pairs, classes), relative, len(classes))


def class_codes(table: pd.DataFrame, classes: list[str]) -> np.ndarray:
    return pd.Index(classes).get_indexer(table["label"])


def distinct_pairs(samples: pd.DataFrame) -> pd.DataFrame:
    """The first sample of each distinct text and label, with the number of ``samples`` like it."""
    alike = samples.groupby(["text_hash", "label"], sort=False).ngroup().to_numpy()
    firsts = np.unique(alike, return_index=True)[1]
    return samples.iloc[firsts].assign(samples=np.bincount(alike)).reset_index(drop=True)


def held_out(samples: pd.DataFrame, part: str, strict: bool) -> pd.DataFrame:
    """The samples of the validation or test set; if strict, only those of unseen projects."""
    rows = samples[samples["split"] == part]
    if strict:
        sharing = rows["shares_project"]
        notices.dropped(f"{part} samples that share a project with training", int(sharing.sum()))
        rows = rows[~sharing]
        if rows["label"].nunique() < 2:
            raise InputError(
                f"With --strict the {part} set has fewer than two classes, since its projects "
                "are in training too. Raise --max-group-share, or leave out --strict."
            )
    return rows


def _near_duplicates(
    table: pd.DataFrame, corpus: Corpus, threshold: float, backend: str
) -> dict[str, Any]:
    """Add ``component``, among labelled texts, and ``cluster``, among all; return pair counts."""
    rows, is_labelled = corpus.rows(table), (table["label"] != "").to_numpy()
    label = np.full(len(corpus.texts), -1)
    label[rows[is_labelled]] = pd.factorize(table["label"][is_labelled])[0]
    label[rows[table["conflicting"]]] = label.max() + 1
    among_labelled, among_all = Components(len(label)), Components(len(label))
    n_pairs = n_different = 0
    for pairs in similar_pairs(corpus.vectors, threshold, backend):
        among_all.join(pairs)
        pairs = pairs[:, (label[pairs] >= 0).all(axis=0)]
        among_labelled.join(pairs)
        n_pairs += pairs.shape[1]
        n_different += int((label[pairs[0]] != label[pairs[1]]).sum())
    table["component"], table["cluster"] = among_labelled.labels()[rows], among_all.labels()[rows]
    return {"threshold": threshold, "pairs": n_pairs, "pairs_with_different_labels": n_different}


def _without_rare_classes(labelled: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    rare = splitting.rare_classes(labelled)
    if rare.empty:
        return labelled
    named = ", ".join(f"{name!r} has {count}" for name, count in rare.head(5).items())
    named += f", and {len(rare) - 5} more classes have too few" if len(rare) > 5 else ""
    can_drop = labelled["label"].nunique() - len(rare) >= 2
    if not (plan.drop_rare and can_drop):
        raise InputError(
            f"Each class needs at least {splitting.MIN_GROUPS} groups (projects, or sets of "
            f"near-identical texts) to be trained, validated and tested on: {named}. Add records "
            "from more projects, "
            + ("pass --drop-rare to leave such classes out, " if can_drop else "")
            + "or group by something finer with --group-by ('none' for text alone)."
        )
    is_rare = labelled["label"].isin(rare.index)
    notices.dropped("samples of classes with too few groups", int(is_rare.sum()), named)
    return labelled[~is_rare].reset_index(drop=True)


def _check_named(samples: pd.DataFrame, frozen: pd.DataFrame, plan: Plan) -> None:
    """A held-out sample that a given split names in another way could be trained on."""
    labelled = samples[samples["label"] != ""]
    is_named = labelled["accession"].isin(frozen["accession"])
    if not (is_named.any() or labelled["text_hash"].isin(frozen["text_hash"]).any()):
        raise InputError(
            f"{plan.split} names none of the labelled samples, such as "
            f"{listing(labelled['accession'][:2])}. Give the split of these records."
        )
    is_unmatched = (frozen["text_hash"] == "") & ~frozen["accession"].isin(samples["accession"])
    if is_unmatched.any() and not is_named.all():
        notices.warn(
            f"{plan.split} names {is_unmatched.sum():,} samples that are absent or have no text, "
            f"such as {listing(frozen['accession'][is_unmatched][:2])}, and lacks "
            f"{(~is_named).sum():,}, such as {listing(labelled['accession'][~is_named][:2])}, "
            "which may now be in any set. If they are the same samples, correct their names."
        )


def _split(
    labelled: pd.DataFrame,
    corpus: Corpus,
    frozen: pd.DataFrame | None,
    plan: Plan,
    *,
    seed: int,
    backend: str,
) -> pd.DataFrame:
    cap = plan.max_group_share * splitting.pair_shares(labelled).sum()
    if frozen is None:
        labelled = labelled.assign(group=splitting.group_samples(labelled, cap), split="")
    else:
        frozen = splitting.completed(frozen, labelled, cap)
        leakage.assert_separate(frozen, ("text_hash", "group"))

        def regroup(rows: pd.DataFrame) -> np.ndarray:
            texts, places = np.unique(corpus.rows(rows), return_inverse=True)
            vectors = corpus.vectors[texts]
            return near_duplicates(vectors, threshold=plan.similarity, backend=backend)[places]

        labelled = splitting.extend_split(labelled, frozen, regroup, cap=cap)
    labelled = _without_rare_classes(labelled, plan)
    kept = labelled[labelled["split"] != splitting.QUARANTINED]
    try:
        labelled.loc[kept.index, "split"] = splitting.balanced_split(
            kept, kept["group"], kept["split"], seed
        )
    except InputError as error:
        if frozen is None:
            raise
        if plan.split:
            raise InputError(f"{error} Give all three sets such samples in {plan.split}.") from None
        raise InputError(
            f"{error} The split is an earlier run's; --new-split makes another."
        ) from None
    return labelled.assign(split_taxon=splitting.taxon_split(labelled, frozen, seed))


def _folds(labelled: pd.DataFrame, plan: Plan, seed: int) -> pd.Series:
    """Each sample's fold, or -1 if it is not trained on."""
    strays = leakage.strays(labelled)
    notices.dropped("training samples of projects that are mostly held out", int(strays.sum()))
    training = labelled[(labelled["split"] == "train") & ~strays]
    if plan.is_classic:
        notices.dropped(
            "training samples with conflicting texts", int(training["conflicting"].sum())
        )
        training = training[~training["conflicting"]]
    pairs = training.drop_duplicates(["text_hash", "label"])
    if lost := set(labelled["label"]) - set(pairs["label"]):
        raise InputError(
            f"No training sample of {min(lost)!r} is left once those of held-out projects"
            + ", and those with conflicting texts," * plan.is_classic
            + " are set aside. Add records of that class from more projects."
        )
    folds = make_folds(
        pairs["label"].to_numpy(), pairs["group"].to_numpy(), n_folds=plan.folds, seed=seed
    )
    by_group = dict(zip(pairs["group"], folds, strict=True))
    return training["group"].map(by_group).reindex(labelled.index, fill_value=-1)


def prepare(
    samples: Samples,
    corpus: Corpus,
    plan: Plan,
    *,
    frozen: pd.DataFrame | None,
    seed: int,
    backend: str,
) -> tuple[pd.DataFrame, leakage.Checks]:
    """Every sample with its group, split, fold and place in the pool; and the leakage checks."""
    table = samples.table.copy()
    is_labelled = table["label"] != ""
    pairs = table.loc[is_labelled, ["text_hash", "label"]].drop_duplicates()["text_hash"]
    table["conflicting"] = is_labelled & table["text_hash"].isin(pairs[pairs.duplicated()])
    vectors = corpus.vectors  # Embedding takes every thread, so it comes first.
    facts, _ = side_by_side(
        lambda: samples.counts | _near_duplicates(table, corpus, plan.similarity, backend),
        lambda: corpus.ngrams,
        label="Finding near-duplicates",
    )

    labelled = table[is_labelled].reset_index(drop=True)
    if frozen is not None and plan.split:
        _check_named(table, frozen, plan)
    labelled = _split(labelled, corpus, frozen, plan, seed=seed, backend=backend)
    labelled["fold"] = _folds(labelled, plan, seed)
    labelled["shares_project"] = leakage.share_a_project(labelled, labelled["fold"] >= 0)
    pool = table[~is_labelled].assign(
        group=-1, split="", split_taxon="", fold=-1, shares_project=False
    )
    table = pd.concat([labelled, pool] if len(pool) else [labelled], ignore_index=True)
    table["pool_status"] = leakage.pool_status(table, frozen)

    train, test = (
        np.unique(corpus.rows(table[table["split"] == part])) for part in ("train", "test")
    )
    tried = np.random.default_rng(seed).permutation(test)[:SIMILARITY_SAMPLE]
    facts["test_similarity"] = nearest_similarity(vectors, tried, train)
    checks = leakage.run_checks(table, facts | {"was_frozen": frozen is not None})
    if (labelled["project"] == "").all() and plan.group_by != "none":
        notices.warn(
            "The records name no project, so they are grouped by text alone. If some come from one "
            "study, the scores are too high: name that column with --group-by."
        )
    return table, checks
