"""``compare`` and ``evaluate`` beside scikit-learn, and the checks that noise scores at chance."""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from assaykit.compute.threads import use_threads
from assaykit.expression import ComBat, combat
from assaykit.expression.simulate import simulate_study
from assaykit.io.matrix import as_matrix
from assaykit.io.tables import write_table
from assaykit.io.writer import write_matrix
from assaykit.validation import compare, score
from benchmarks.harness import ASSAYKIT, DATA, Row, run_process

warnings.simplefilter("ignore")

SVMS = ["linear_svm", "rbf_svm_0.5", "rbf_svm_1", "rbf_svm_2"]


def _peers(models: list[str], n_features: int) -> list[Any]:
    """scikit-learn's quickest way to the same models, with C tuned and margins calibrated."""
    Cs = np.logspace(-1, 3, 5) / n_features
    svms = [SVC(kernel="linear"), *(SVC(C=C) for C in (0.5, 1, 2))]
    peers = {
        "logistic": LogisticRegressionCV(Cs=Cs, cv=3, scoring="neg_log_loss", max_iter=5000),
        **{
            name: CalibratedClassifierCV(svm, cv=3, ensemble=False)
            for name, svm in zip(SVMS, svms, strict=True)
        },
    }
    forest = RandomForestClassifier(random_state=0)
    return [
        make_pipeline(StandardScaler(), peers[name]) if name in peers else forest for name in models
    ]


def _beside_peers(
    title: str, X: np.ndarray, labels: np.ndarray, models: list[str], n_folds: int = 5
) -> Row:
    """Processor time on one thread. The peer's is scaled up from ``n_folds`` of our five folds."""
    options = {"models": models, "n_draws": 1, "views": ()}
    compare({"x": X[::9, :9]}, np.arange(len(X[::9])) % 2, **options)
    with use_threads(1):
        start = time.process_time()
        result = compare({"x": X}, labels, **options)
        middle, folds = time.process_time(), result.folds[0]
        for peer in _peers(models, X.shape[1]):
            theirs = np.zeros((len(X), len(result.classes)))
            for test in folds == np.arange(n_folds)[:, None]:
                theirs[test] = peer.fit(X[~test], labels[~test]).predict_proba(X[test])
        seconds = (time.process_time() - middle) * 5 / n_folds
    done, ours = folds < n_folds, result.calls["x", models[-1]][0].probability
    scores = (
        score(labels[done], ours[done], classes=result.classes),
        score(labels[done], theirs[done]),
    )
    note = ", ".join(
        f"{name} {scores[0][name]:.3f} against {scores[1][name]:.3f}"
        for name in ("auc", "accuracy")
    )
    job = f"{title}, {X.shape[0]:,} × {X.shape[1]:,}"
    return Row(job, middle - start, "scikit-learn", seconds, "2x", note=note)


def _weak_study(n_samples: int, n_genes: int) -> Any:
    return simulate_study(
        n_samples, n_genes, n_factors=20, label_effect=0.35, batch_shift=0.2, seed=3
    )


def models(scratch: Path) -> Iterator[Row]:
    folder = DATA / "expression"
    breast = np.log1p(pd.read_csv(folder / "tcga_brca_rsem.tsv.gz", sep="\t", index_col=0).T)
    counts = pd.read_csv(folder / "rnaseqdb_counts.tsv.gz", sep="\t", index_col=0)
    cohorts = pd.read_csv(folder / "rnaseqdb_pheno.tsv", sep="\t")["cohort"].to_numpy(str)
    small, tall = _weak_study(90, 2_500), _weak_study(12_000, 150)
    for name, X, labels, with_svms in (
        ("simulated", small.expression, small.samples["label"], True),
        ("breast", breast, breast.index.str[13] == "0", True),
        ("23 cohorts", np.log1p(1e6 * counts / counts.sum()).T, cohorts, False),
        ("simulated", tall.expression, tall.samples["label"], False),
    ):
        for chosen in (["forest"], ["logistic"], SVMS)[: 2 + with_svms]:
            title = f"{chosen[0] if len(chosen) == 1 else 'four SVMs'}, {name}"
            yield _beside_peers(
                title, X.to_numpy(), np.asarray(labels), chosen, 5 if with_svms else 1
            )


def large(scratch: Path) -> Iterator[Row]:
    for shape in ((4_000, 8_000), (10_000, 20_000)):
        study = _weak_study(*shape)
        X, labels = study.expression.to_numpy(), study.samples["label"].to_numpy(str)
        for model in ("logistic", "forest"):
            yield _beside_peers(model, X, labels, [model], 1)


def command(scratch: Path) -> Iterator[Row]:
    """All six models, with start-up, reading and the report."""
    folder = DATA / "expression"
    inputs = {
        "TCGA breast, 1,218 × 909": (
            folder / "tcga_brca_rsem.tsv.gz",
            folder / "tcga_brca_pheno.tsv",
            "tumour",
        )
    }
    for n_samples, n_genes, kind in ((90, 2_500, "tsv"), (3_000, 20_000, "h5ad")):
        study = _weak_study(n_samples, n_genes)
        files = scratch / f"matrix.{kind}", scratch / f"{kind}.tsv"
        write_matrix(as_matrix(study.expression), files[0])
        write_table(study.samples, files[1])
        inputs[f"{n_samples:,} × {n_genes:,} as {kind}"] = *files, "label"
    for name, (matrix, sheet, label) in inputs.items():
        words = [matrix, "--samples", sheet, "--label", label, "--out", scratch / "out"]
        seconds, peak = run_process([*ASSAYKIT, "evaluate", *words, "--overwrite", "--quiet"])
        yield Row(f"`evaluate`, {name}", seconds, note=f"{peak:.2f} GB")


def noise(scratch: Path) -> Iterator[Row]:
    """100 studies of pure noise: 50 patients, two samples each, 12 candidates."""
    rows = []
    for seed in range(100):
        rng, patients = np.random.default_rng(seed), np.arange(100) // 2
        sets = {
            f"set {width}": rng.normal(size=(50, width))[patients]
            + 0.5 * rng.normal(size=(100, width))
            for width in (3, 10, 30, 200)
        }
        with warnings.catch_warnings(action="ignore"):
            result = compare(
                sets,
                patients % 2,
                groups=patients,
                models=["logistic", "linear_svm", "rbf_svm_1"],
                concatenate=False,
                views=(),
                n_draws=500,
                seed=seed,
            )
        value, low = result.scores().loc["auc", ["value", "low"]]
        best = max(result.value("auc", key) for key in result.fitted)
        rows.append((value, best, low > 0.5, "from chance" not in repr(result)))
    titles = (
        "mean AUC of the headline",
        "mean AUC of the best in hindsight",
        "share of intervals above 0.5",
        "share not called chance",
    )
    for title, mean in zip(titles, np.mean(rows, axis=0), strict=True):
        yield Row(f"pure noise: {title}", mean, unit="")


def batches(scratch: Path) -> Iterator[Row]:
    """200 samples × 2,000 genes in ten shifted batches, with 80% or 20% tumours in each."""
    rows = []
    for effect, n_studies in ((0, 60), (0.5, 10)):
        for seed in range(n_studies):
            mix = {"case_share": 0.5, "imbalance": 0.3, "affected": 0.02, "label_effect": effect}
            study = simulate_study(
                200, 2000, n_batches=10, batch_scale=0, n_factors=0, seed=seed, **mix
            )
            X, batch = study.expression, study.samples["batch"]
            zeros = X.where(np.random.default_rng(seed).random(X.shape) > 0.6, 0)
            sets = {
                "uncorrected": X,
                "corrected first": combat(X, batch),
                "corrected in each fold": (X.join(batch), ComBat(batch_key="batch")),
                "60% zeros, corrected first": combat(zeros, batch),
            }
            options = {"models": ["linear_svm", "forest"], "concatenate": False, "views": ()}
            result = compare(sets, study.samples["label"], n_draws=500, seed=seed, **options)
            called = "from chance" not in repr(result)
            rows.append(result.metrics.assign(effect=effect, called=called))
    table = pd.concat(rows).query("model != 'baseline'")
    for (effect, *key), part in table.groupby(["effect", "features", "model"], sort=False):
        means = part.groupby("metric")["value"].mean()
        note = (
            f"pooled {means['pooled_auc']:.2f}, balanced accuracy {means['balanced_accuracy']:.2f}"
        )
        note += f", not called chance in {part['called'].mean():.0%}" * (key[0] == "selected")
        yield Row(f"effect {effect}: {', '.join(key)}", means["auc"], unit="AUC", note=note)


def coverage(scratch: Path) -> Iterator[Row]:
    """How often the AUC's interval holds the mean AUC of such studies, in ten batches or none."""
    for shift, n_batches in ((0, 1), (0, 10), (0.3, 1), (0.6, 1)):
        found = []
        for seed in range(200):
            rng = np.random.default_rng([seed, n_batches])
            labels, batch = rng.permutation(120) % 2, np.arange(120) % n_batches
            X = rng.normal(size=(120, 200))
            X[:, :20] += shift * labels[:, None]
            options = {"batches": batch if n_batches > 1 else None, "views": (), "seed": seed}
            found.append(
                compare({"X": X}, labels, models=["logistic"], **options).scores().loc["auc"]
            )
        table = pd.DataFrame(found)
        truth = table["value"].mean() if shift else 0.5
        held = ((table["low"] <= truth) & (truth <= table["high"])).mean()
        yield Row(f"Coverage at AUC {truth:.2f}, {n_batches} batches", held, target="0.95", unit="")


JOBS = {job.__name__: job for job in (models, large, command, noise, batches, coverage)}
