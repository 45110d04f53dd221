"""Score both stages on the frozen test set, and log that it was used."""

import hashlib
import json
import re
import warnings
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError
from assaykit.io.files import PathLike, checksum
from assaykit.io.provenance import record_in
from assaykit.io.runs import Outcome, Run, open_run
from assaykit.io.saved import read_model
from assaykit.io.tables import read_table, write_table
from assaykit.metadata import diagnostics, leakage
from assaykit.metadata.compare_report import Comparison, compare_findings, compare_page
from assaykit.metadata.fitting import fit_model
from assaykit.metadata.model import TextModel
from assaykit.metadata.preparation import Corpus, distinct_pairs, held_out
from assaykit.metadata.similarity import nearest_similarity
from assaykit.metadata.splitting import read_frozen
from assaykit.metadata.terms import precision_over_prevalence
from assaykit.metadata.workflow import COMMAND, SAMPLES_FILE, SPLIT_FILE
from assaykit.report.page import write_report
from assaykit.validation.assessment import BASELINE, Assessment, assess
from assaykit.validation.intervals import bootstrap, mcnemar, sign_flip
from assaykit.validation.metrics import Prediction
from assaykit.validation.reporting import write_scores

LOG_FILE = "test_uses.tsv"
SLICE_METRICS = ["precision", "recall", "f1", "macro_f1", "accuracy"]
SIMILARITY_BANDS = (0.6, 0.7, 0.8, 0.9)
FEATURE_NAMES = {"both": "embedding + TF-IDF", "embedding": "embedding", "tfidf": "TF-IDF"}
_NAMES_HUMANS = re.compile(r"\b(?:humans?|patients?|homo sapiens)\b", re.IGNORECASE)


def _trained_run(folder: Path) -> dict[str, Any]:
    """The record of the training run, once its files are known to be as it left them."""
    record = record_in(folder) or {}
    if record.get("command") != COMMAND:
        raise InputError(
            f"{folder} holds no finished training run. Run assaykit metadata train first."
        )
    for stage in ("prepare", "stage1", "stage2"):
        try:
            written = json.loads((folder / f"{stage}.json").read_text("utf-8"))["checksums"]
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"{folder} lacks a readable {stage}.json. Train again.") from error
        for name in (SPLIT_FILE, SAMPLES_FILE, "out_of_fold.tsv", "stage1.model", "stage2.model"):
            if name in written and checksum(folder / name) != written[name]:
                if name == SPLIT_FILE:
                    leakage.assert_separate(read_frozen(folder / name), ("text_hash", "group"))
                raise InputError(
                    f"{folder / name} has changed since training. Restore it, or train again."
                )
    return record


def _log_use(folder: Path, test: pd.DataFrame, record: dict[str, Any]) -> pd.DataFrame:
    """Add this use to the log before any score exists; return the uses of these test texts."""
    path, texts = folder / LOG_FILE, "".join(sorted(set(test["text_hash"])))
    use = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "test_set": hashlib.sha256(texts.encode()).hexdigest()[:12],
        "samples": str(len(test)),
        "training_run": record["fingerprint"][:12],
        "model": record["parameters"]["model"],
        "features": record["parameters"]["features"],
    }
    uses = pd.concat([*([read_table(path)] if path.exists() else []), pd.DataFrame([use])])
    write_table(uses, path)
    if (tried := uses["training_run"].nunique()) > 1:
        notices.warn(
            f"This folder's test set has now scored {tried} different training runs. If you choose "
            "among them by that score, it is too high; choose by the validation score."
        )
    return uses.reset_index(drop=True)


@dataclass(frozen=True)
class _Slicer:
    """Scores parts of the test set."""

    classes: list[str]
    seed: int

    def rows(
        self, name: str, table: pd.DataFrame, chances: dict[str, np.ndarray], weights: Any = None
    ) -> list[pd.DataFrame]:
        size = {
            "n": len(table) if weights is None else int(weights.sum()),
            "groups": table["group"].nunique(),
        }
        options = {
            "classes": self.classes,
            "metrics": SLICE_METRICS,
            "weights": weights,
            "seed": self.seed,
        }
        # Each row shows its number of groups, in place of a warning for every small slice.
        quiet = warnings.catch_warnings(action="ignore", category=notices.AssaykitWarning)
        with notices.collect(privately=True), quiet:
            return [
                bootstrap(table["label"].to_numpy(), chance, table["group"].to_numpy(), **options)
                .reset_index()
                .assign(slice=name, model=model, **size)
                for model, chance in chances.items()
                if len(table)
            ]


def _masks(pairs: pd.DataFrame, model: TextModel, similarity: np.ndarray) -> dict[str, Any]:
    masks = {}

    def both_ways(mask: pd.Series, yes: str, no: str) -> None:
        if mask.any():
            masks.update({yes: mask, no: ~mask})

    both_ways(pairs["shares_project"], "project also in training", "project not in training")
    if model.classes[-1] in ("human", "positive"):
        both_ways(pairs["text"].str.contains(_NAMES_HUMANS), "names a human outright", "indirect")
    fields = model.text_fields or {}
    for tag in fields if len(fields) > 1 else ():
        has_field = pairs["filled"].map(lambda tags, tag=tag: tag in tags.split(";"))
        both_ways(
            has_field, f"with {' or '.join(fields[tag])}", f"without {' or '.join(fields[tag])}"
        )
    both_ways(pairs["conflicting"], "text has several labels", "text has one label")
    edges = (0, *SIMILARITY_BANDS, 1)
    band = np.digitize(similarity, SIMILARITY_BANDS)
    for at in range(len(edges) - 1):
        masks[f"nearest training text at cosine {edges[at]:g} to {edges[at + 1]:g}"] = band == at
    return masks


def _new_taxa(
    samples: pd.DataFrame, corpus: Corpus, model: TextModel, weights: str
) -> tuple[pd.DataFrame, np.ndarray] | None:
    """Refit stage 1's setting on the taxon split's training rows, and score its test rows."""
    training, test = (
        distinct_pairs(samples[samples["split_taxon"] == part]) for part in ("train", "test")
    )
    if test.empty:
        return None
    refitted = fit_model(corpus.examples(training, model.classes, weights), model.setting)
    return test, model.probabilities(refitted.logits(corpus.features(test)))


def _paired(
    pairs: pd.DataFrame, scored: dict[str, Assessment], features: str, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Stage 2 minus stage 1 at each threshold: intervals, and tests of the correct calls."""
    keys = [(features, "stage 2"), (features, "stage 1")]
    differences, tests = {}, []
    for threshold, result in scored.items():
        differences[threshold] = result.difference(
            *keys, metrics=[*SLICE_METRICS, "average_precision", "brier"]
        )
        second, first = (result.calls[key][0].predicted == result.truth.codes for key in keys)
        discordant = mcnemar(second, first)
        tests.append(
            {
                "threshold": threshold,
                "only_stage_2_right": discordant.only_a,
                "only_stage_1_right": discordant.only_b,
                "sign_flip_p": sign_flip(second, first, pairs["group"].to_numpy(), seed=seed),
                "mcnemar_p": discordant.pvalue,
            }
        )
    return pd.concat(differences, names=["threshold"]).reset_index(), pd.DataFrame(tests)


def _suspects(
    folder: Path, samples: pd.DataFrame, test: pd.DataFrame, chances: np.ndarray, classes: list[str]
) -> pd.DataFrame:
    calls = test.assign(
        predicted=np.array(classes, object)[chances.argmax(axis=1)], confidence=chances.max(axis=1)
    )
    earlier = [
        read_table(folder / name) for name in ("out_of_fold.tsv", "validation_predictions.tsv")
    ]
    calls = pd.concat(
        table[["text_hash", "predicted", "confidence"]] for table in (calls, *earlier)
    )
    calls = calls.drop_duplicates("text_hash").astype({"confidence": float})
    return diagnostics.suspect_labels(samples.merge(calls))


def _compare(
    run: Run, record: dict[str, Any], strict: bool, placement: dict[str, Any]
) -> Comparison:
    folder = run.outcome.folder
    samples = pd.read_parquet(folder / SAMPLES_FILE).query("label != ''")
    leakage.assert_separate(samples)
    files = {f"stage {stage}": f"stage{stage}.model" for stage in (1, 2)}
    models = {
        name: TextModel.from_saved(read_model(folder / file))
        for name, file in files.items()
        if file in record["files"]
    }
    first, saved = models["stage 1"], record["saved_model"].replace("stage", "stage ")
    classes, features = first.classes, FEATURE_NAMES[first.setting.features]
    corpus = Corpus(samples, first.embedder(**placement["embedder"]), placement["scheduler"])
    test = held_out(samples, "test", strict)
    pairs, training = distinct_pairs(test), distinct_pairs(samples[samples["fold"] >= 0])
    test_features = corpus.features(pairs)
    uses = _log_use(folder, samples[samples["split"] == "test"], record)

    chances = {
        name: model.probabilities(model.logits(test_features)) for name, model in models.items()
    }
    shared: dict[str, Any] = {
        "groups": pairs["group"],
        "samples": pairs["accession"],
        "classes": classes,
    }
    shared |= {"headline": (features, saved), "seed": run.seed}
    predictions: dict[Any, Any] = {(features, name): chance for name, chance in chances.items()}
    if training["filled"].nunique() > 1:
        predictions["which fields are filled", BASELINE] = diagnostics.presence_chances(
            training, pairs, classes
        )
    scored = {"0.5": assess(pairs["label"], predictions, **shared)}
    if len(classes) == 2:
        tuned = {
            (features, name): Prediction(chances[name], threshold=models[name].threshold)
            for name in models
        }
        scored["tuned"] = assess(pairs["label"], tuned, **shared)

    slicer = _Slicer(classes, run.seed)
    slices = slicer.rows("all distinct texts", pairs, chances)
    slices += slicer.rows("all samples", pairs, chances, pairs["samples"].to_numpy())
    for name, rows in (("all distinct texts", pairs), ("all samples", test)):
        slices += slicer.rows(name, rows, {"ceiling": diagnostics.ceiling_chances(rows, classes)})
    similarity = nearest_similarity(corpus.vectors, corpus.rows(pairs), corpus.rows(training))
    for name, mask in _masks(pairs, first, similarity).items():
        mask = np.asarray(mask, bool)
        slices += slicer.rows(
            name, pairs[mask], {model: chance[mask] for model, chance in chances.items()}
        )
    if new_taxa := _new_taxa(samples, corpus, first, record["parameters"]["weights"]):
        slices += slicer.rows("taxa held out (refitted)", new_taxa[0], {"stage 1": new_taxa[1]})

    by_class = [
        {"class": name}
        | precision_over_prevalence((pairs["label"] == name).to_numpy(), chances[saved][:, code])
        for code, name in enumerate(classes)
    ]
    differences, tests = (
        _paired(pairs, scored, features, run.seed) if len(models) == 2 else (None, None)
    )
    return Comparison(
        scored=scored,
        thresholds={name: model.threshold for name, model in models.items()},
        pairs=pairs.assign(
            similarity=similarity,
            **{f"probability:{name}": _shown(c, chances[saved]) for name, c in chances.items()},
        ),
        slices=pd.concat(slices)[
            ["slice", "model", "n", "groups", "metric", "value", "low", "high"]
        ],
        by_class=pd.DataFrame(by_class),
        differences=differences,
        tests=tests,
        suspects=_suspects(folder, samples, pairs, chances[saved], classes),
        uses=uses,
        checks=json.loads((folder / "leakage.json").read_text("utf-8")),
    )


def _shown(chances: np.ndarray, headline: np.ndarray) -> np.ndarray:
    """The probability of the positive class, or of the class that the saved model calls."""
    return chances[np.arange(len(chances)), 1 if chances.shape[1] == 2 else headline.argmax(axis=1)]


def _write(run: Run, result: Comparison) -> None:
    main = result.scored["0.5"]
    write_scores(run, replace(main, metrics=result.metrics))
    extra = result.pairs.filter(regex="^(samples|project|similarity|probability:.*|text)$")
    run.write_table("predictions.tsv", pd.concat([main.predictions, extra], axis=1))
    tables = {
        "confusions.tsv": result.confusions,
        "slices.tsv": result.slices,
        "by_class.tsv": result.by_class,
        "differences.tsv": result.differences,
        "paired_tests.tsv": result.tests,
        "suspect_labels.tsv": result.suspects,
    }
    for name, table in tables.items():
        if table is not None:
            run.write_table(name, table)


def run_compare(
    folder: PathLike,
    *,
    strict: bool = False,
    model: str | None = None,
    device: str = "auto",
    scheduler: Any = None,
    **options: Any,
) -> Outcome:
    """Score a training run on its frozen test set, as ``assaykit metadata compare`` does.

    The results go into the run's own folder, and every use is added to ``test_uses.tsv``.

    Parameters
    ----------
    folder
        The output of :func:`run_train`.
    strict
        Leave out test samples whose project is also in training.
    model, device, scheduler
        Another place to find the embedding model, and where to embed texts that are not cached.

    Returns
    -------
    An outcome whose ``result`` is the :class:`~assaykit.validation.Assessment` at threshold 0.5.
    """
    folder = Path(folder)
    record = _trained_run(folder)
    strict = strict or record["parameters"]["strict"]
    described: dict[str, Any] = {
        "inputs": [folder / SAMPLES_FILE, folder / "model"],
        "parameters": {"strict": strict},
    }
    with open_run(
        "metadata compare", manifest="compare.json", out=folder, **described, **options
    ) as run:
        embedder = {
            "model": model,
            "device": device,
            "precision": record["parameters"]["precision"],
        }
        result = _compare(run, record, strict, {"embedder": embedder, "scheduler": scheduler})
        _write(run, result)
        run.outcome.result = result.scored["0.5"]
        run.found(*compare_findings(result))
        write_report(run, lambda: compare_page(result), "comparison.html")
    return run.outcome
