"""Speed and accuracy of the metadata analysis. The peers are libraries that it installs anyway."""

import gzip
import os
import time
from functools import partial

import numpy as np
import pandas as pd

from assaykit import metadata
from assaykit.compute.threads import thread_count
from assaykit.io.tables import write_table_blocks
from assaykit.metadata import terms
from assaykit.metadata.diagnostics import precision_over_prevalence
from assaykit.metadata.embedding import Embedder
from assaykit.metadata.encoder import DEFAULT_MODEL
from assaykit.metadata.fitting import fit_model
from assaykit.metadata.model import Setting
from assaykit.metadata.plan import Plan
from assaykit.metadata.preparation import Corpus, distinct_pairs, prepare
from assaykit.metadata.samples import read_samples
from assaykit.metadata.vector_cache import VectorWriter, keys_of
from benchmarks.harness import ASSAYKIT, DATA, Row, best_time, run_process

FILES = DATA / "metadata"
MPNET = "sentence-transformers/all-mpnet-base-v2"
# The rows of the published data set: human, other hosts, unlabelled.
PUBLISHED_ROWS = (46_183, 35_498, 89_320)


def reference():
    return pd.read_csv(FILES / "reference_oof_scores.tsv.gz", sep="\t", keep_default_na=False)


def blended_vectors(count, rng):
    """Blends of real mpnet vectors, in templates of near copies; and each one's main sources."""
    with gzip.open(FILES / "reference_embeddings_mpnet.npy.gz") as file:
        real = np.load(file).astype(np.float32)
    templates = np.repeat(np.arange(count), np.minimum(rng.zipf(3.0, count), 320))[:count]
    first, second, third = rng.integers(len(real), size=(3, count))[:, templates]
    spread = real - real.mean(axis=0)
    vectors = real[first] + 0.6 * spread[second] + 0.4 * spread[third]
    vectors += 0.12 * spread[rng.integers(len(real), size=count)]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), first, second, templates


def blocked_pairs(vectors, threshold=0.98, blocks=slice(None)):
    """The upper triangle of all cosines, a block of rows at a time."""
    pairs = []
    for start in range(0, len(vectors), 1024)[blocks]:
        close = np.flatnonzero(vectors[start : start + 1024] @ vectors[start:].T >= threshold)
        pairs.append(np.stack(np.divmod(close, len(vectors) - start)) + start)
    return np.concatenate(pairs, axis=1)


def components(pairs, count):
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def embedding(scratch):
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(thread_count())
    real = reference()["text"].drop_duplicates().tolist()
    cases = {
        "real texts, MiniLM": (DEFAULT_MODEL, real[::2]),
        "short texts, MiniLM": (DEFAULT_MODEL, [text for text in real if len(text) < 50]),
        "real texts, mpnet": (MPNET, real[::12]),
    }
    for number, (name, (model, texts)) in enumerate(cases.items()):
        os.environ["ASSAYKIT_CACHE"] = str(scratch / str(number))
        peer = SentenceTransformer(model, device="cpu")
        peer.max_seq_length = 256
        peer.encode(["warm up"])
        metadata.embed(["warm up"], model=model, device="cpu")
        start = time.perf_counter()
        theirs = peer.encode(texts)
        middle = time.perf_counter()
        ours = metadata.embed(texts, model=model, device="cpu")
        seconds = time.perf_counter() - middle
        note = f"lowest cosine {np.vecdot(ours, theirs).min():.5f}"
        yield Row(
            f"embed {len(texts):,} {name}",
            seconds,
            "sentence-transformers",
            middle - start,
            "3x",
            note=note,
        )


def near_duplicates(scratch):
    rng = np.random.default_rng(1)
    vectors = blended_vectors(70_000, rng)[0][rng.permutation(70_000)]
    isotropic = rng.standard_normal((20_000, 768), np.float32)
    isotropic /= np.linalg.norm(isotropic, axis=1, keepdims=True)
    cases = [
        ("70,000 × 768", vectors, "40x"),
        ("7,000 × 768", vectors[:7000], ""),
        ("20,000 × 768 of pure noise", isotropic, ""),
    ]
    for name, case, target in cases:
        start = time.perf_counter()
        expected = components(blocked_pairs(case), len(case))
        theirs = time.perf_counter() - start
        search = partial(metadata.near_duplicates, case, backend="numpy")
        note = f"{search().max() + 1:,} components, the peer {expected.max() + 1:,}"
        yield Row(
            f"near-duplicates, {name}",
            best_time(search),
            "blocked products",
            theirs,
            target,
            note=note,
        )


def published_size(scratch):
    """Records at the published size, with 768-wide vectors already in the cache."""
    rng, count = np.random.default_rng(2), sum(PUBLISHED_ROWS)
    real = reference()
    vectors, first, second, templates = blended_vectors(count, rng)
    heads = [text.split(": ", 1)[1].split(" | ")[0].replace(";", ",") for text in real["text"]]
    records = pd.DataFrame(
        {
            "accession": [f"S{row}" for row in range(count)],
            "bioproject": np.where(templates % 5 < 3, "PRJ" + (templates // 12).astype(str), ""),
            "taxon_id": templates // 36 % 2000,
            "isolation_source": [heads[row][:200] for row in first],
            "comments": [f"{heads[row][:40]} strain {at:x}" for at, row in enumerate(second)],
            "host": np.where(real["label"].to_numpy()[first], "Homo sapiens", "pig"),
        }
    )
    records.loc[(templates // 12 * 7919) % 1000 < 1000 * PUBLISHED_ROWS[2] / count, "host"] = ""
    records.to_csv(scratch / "records.csv", index=False)
    os.environ["ASSAYKIT_CACHE"] = str(scratch / "cache")
    folder = Embedder.of(MPNET, precision="float32").folder
    folder.mkdir(parents=True)
    VectorWriter(folder).add(keys_of(metadata.build_text(records)), vectors)
    return records, vectors


def plain_recipe_seconds(records, vectors):
    """The published recipe in scikit-learn, timed on one fold of five and a tenth of the search.

    Left out, in the peer's favour: reading, grouping, diagnostics and stage 2's later rounds.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    labelled = (records["host"] != "").to_numpy()
    X, y = vectors[labelled], (records["host"][labelled] != "pig").to_numpy()
    search = 10 * best_time(lambda: blocked_pairs(X, blocks=slice(4, None, 10)), 1)
    rows = np.arange(int(0.7 * len(X)))
    one_fold = [(rows[len(rows) // 5 :], rows[: len(rows) // 5])]
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=5000))
    grid = {
        "logisticregression__C": np.logspace(-3, 2, 11),
        "logisticregression__class_weight": [None, "balanced"],
    }
    searcher = GridSearchCV(pipeline, grid, scoring="f1", cv=one_fold, refit=False, n_jobs=-1)
    fits = 5 * best_time(lambda: searcher.fit(X[rows], y[rows]), 1)
    final = best_time(lambda: pipeline.fit(X[rows], y[rows]), 1)
    pool = vectors[~labelled]
    chance = pipeline.predict_proba(pool)[:, 1]
    sure = np.flatnonzero((chance > 0.958) | (chance < 0.028))[: len(rows)]
    more = np.vstack([X[rows], pool[sure]]), np.append(y[rows], chance[sure] > 0.5)
    return search + fits + final + 3 * best_time(lambda: pipeline.fit(*more), 1)


def train(scratch):
    records, vectors = published_size(scratch)
    command = [*ASSAYKIT, "metadata", "train", scratch / "records.csv", "--model", MPNET]
    theirs = plain_recipe_seconds(records, vectors)
    for preset in ("default", "classic"):
        seconds, peak = run_process([*command, "--preset", preset, "--out", scratch / preset])
        yield Row(
            f"train, 171,001 rows, {preset}",
            seconds,
            "scikit-learn",
            theirs,
            "10x",
            note=f"{peak:.1f} GB",
        )
    seconds, _ = run_process([*ASSAYKIT, "metadata", "compare", scratch / "default"])
    yield Row("compare on that run", seconds)


def predict(scratch):
    real = metadata.read_records(
        FILES / "biosample_hosts.tsv.gz", columns=["host_comments", "isolation_source", "comments"]
    )
    batches = (real.assign(accession=f"{copy}-" + real["accession"]) for copy in range(84))
    write_table_blocks(batches, scratch / "many.tsv")
    metadata.run_train(FILES / "biosample_hosts.tsv.gz", out=scratch / "run", report=False)
    os.environ["ASSAYKIT_CACHE"] = str(scratch / "empty")
    seconds, peak = run_process(
        [
            *ASSAYKIT,
            "metadata",
            "predict",
            scratch / "run",
            scratch / "many.tsv",
            "--out",
            scratch / "out",
        ]
    )
    yield Row(
        f"predict {84 * len(real):,} records, empty cache",
        peak,
        target="2 GB",
        unit="GB",
        note=f"{seconds:.0f} s",
    )


def host_accuracy(scratch):
    from sklearn.metrics import f1_score

    table = reference()
    theirs = f1_score(table["label"], table["logit_txt2onto"] > 0)
    for model, target in ((DEFAULT_MODEL, "0.92"), (MPNET, "0.927"), ("none", "")):
        calls = np.zeros(len(table), int)
        for fold in range(5):
            rows, held = table[table["fold"] != fold], table["fold"] == fold
            classifier = metadata.TextClassifier(model).fit(
                rows["text"], rows["label"], rows["group"]
            )
            calls[held] = classifier.predict(table["text"][held])
        yield Row(
            f"host, {model}",
            f1_score(table["label"], calls),
            "txt2onto's recipe",
            theirs,
            target,
            "F1",
        )


def tissues():
    labels = pd.read_csv(FILES / "txt2onto2_tissue_labels.csv.gz", index_col=0)
    samples = pd.read_csv(FILES / "txt2onto_tissue_samples.tsv.gz", sep="\t", index_col="gsm")
    return samples[~samples.index.duplicated()].loc[labels.index], labels


def txt2onto_chances(samples, labels):
    """Out-of-fold probabilities by txt2onto's recipe, and the samples' weights."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    matrix, studies = labels.to_numpy(), pd.factorize(samples["gse"], sort=True)[0]
    weights, folds = terms.study_weights(studies), terms.study_folds(matrix, studies, 5, 0)
    chances = np.zeros(matrix.shape)
    for fold in range(5):
        words = TfidfVectorizer().fit(samples["text"][folds != fold]).transform(samples["text"])
        for term, column in enumerate(matrix.T):
            rows = (folds != fold) & (column != 0)
            if len(set(column[rows])) == 2:
                peer = LogisticRegression(l1_ratio=1, solver="liblinear", random_state=0)
                peer.fit(words[rows], column[rows], weights[rows] / weights.mean())
                chances[folds == fold, term] = peer.predict_proba(words[folds == fold])[:, 1]
    return chances, weights


def tissue_accuracy(scratch):
    samples, labels = tissues()
    ours = terms.score_terms(samples["text"], labels, samples["gse"])
    matrix = labels[ours.index].to_numpy()
    chances, weights = txt2onto_chances(samples, labels[ours.index])
    precisions = [
        precision_over_prevalence(column[known] == 1, chance[known], weights[known])
        for column, chance, known in zip(matrix.T, chances.T, matrix.T != 0, strict=True)
    ]
    theirs = pd.DataFrame(precisions)["average_precision"].mean()
    name = f"{len(ours)} tissue terms"
    yield Row(name, ours["average_precision"].mean(), "txt2onto's recipe", theirs, unit="mean AP")


def noise(scratch):
    """Real texts and projects, with each project's label drawn at random."""
    from sklearn.metrics import roc_auc_score

    records = metadata.read_records(FILES / "biosample_hosts.tsv.gz").query("bioproject != ''")
    records.assign(drawn=np.resize(["b", "a"], len(records))).to_csv(scratch / "n.csv", index=False)
    plan = Plan(label="drawn", model="none").settled()
    samples, scores = read_samples(scratch / "n.csv", plan), []
    corpus, projects = Corpus(samples.table, None), pd.factorize(samples.table["project"])[0]
    for seed in range(100, 116):
        drawn = np.random.default_rng(seed).choice(["a", "b"], projects.max() + 1)
        samples.table["label"] = drawn[projects].astype(object)
        table = prepare(samples, corpus, plan, frozen=None, seed=seed, backend="numpy")[0]
        examples = corpus.examples(distinct_pairs(table[table["fold"] >= 0]), ["a", "b"], None)
        model = fit_model(examples, Setting("tfidf"))
        for part in ("test", "validation"):
            held = distinct_pairs(table[table["split"] == part])
            scores.append(roc_auc_score(held["label"], model.logits(corpus.features(held))[:, 0]))
    note = f"standard error {np.std(scores) / len(scores) ** 0.5:.3f}"
    yield Row("labels drawn per project", np.mean(scores), target="0.5", unit="AUC", note=note)


def presets(scratch):
    """Both recipes on one split of the real records, with MiniLM standing in for PubMedBERT."""
    for preset, split in (("default", None), ("classic", scratch / "default" / "split.tsv")):
        options = {"preset": preset, "split": split, "model": DEFAULT_MODEL, "report": False}
        metadata.run_train(FILES / "biosample_hosts.tsv.gz", out=scratch / preset, **options)
        scores = metadata.run_compare(scratch / preset, report=False).result.scores()
        f1 = scores.loc["f1"]
        note = f"{f1['low']:.3f} to {f1['high']:.3f}; Brier {scores['value']['brier']:.3f}"
        yield Row(f"test set, {preset}", f1["value"], unit="F1", note=note)


JOBS = {
    job.__name__: job
    for job in (
        embedding,
        near_duplicates,
        train,
        predict,
        host_accuracy,
        tissue_accuracy,
        noise,
        presets,
    )
}
