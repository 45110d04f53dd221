import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import assaykit
from assaykit import InputError
from assaykit.io.saved import read_model, save_model
from assaykit.metadata import TextClassifier, build_text, embed, score_terms, simulate_records
from assaykit.metadata.fitting import Examples, fit_grid
from assaykit.metadata.model import Features
from assaykit.metadata.ngrams import count_ngrams
from assaykit.validation import make_folds

RECORDS = (
    simulate_records(160)
    .assign(text=build_text)
    .query("text != ''")
    .drop_duplicates(["text", "truth"])
)
TRAIN, TEST = RECORDS[:300], RECORDS[300:]
QUICK = {"model": "none", "Cs": [10], "class_weights": [None], "cv": 3}


def plain_tfidf_logits(train, labels, test):
    blocks = [
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(train),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True).fit(train),
    ]
    matrices = [sparse.hstack([block.transform(t) for block in blocks]) for t in (train, test)]
    peer = LogisticRegression(C=10, solver="liblinear", tol=1e-8).fit(matrices[0], labels)
    return peer.decision_function(matrices[1])


def test_tfidf_equals_scikit_learns():
    odd = ["a b", "é-x 血液 ab_c, 12", "aaaaaaa aaaaaaa"]
    train, labels = [*TRAIN["text"], *odd], [*TRAIN["truth"], "human", "not_human", "human"]
    test = [*TEST["text"], *odd, "", "zzz"]
    ours = TextClassifier(**QUICK).fit(train, labels).decision_function(test)
    np.testing.assert_allclose(ours, plain_tfidf_logits(train, labels, test), atol=0.02)


def test_the_default_is_the_mean_of_two_logits(tiny_bert):
    options = {"model": tiny_bert, "precision": "float32"}
    ours = TextClassifier(**options, Cs=[0.1], class_weights=[None]).fit(
        TRAIN["text"], TRAIN["truth"]
    )
    peer = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, solver="newton-cholesky"))
    peer.fit(embed(TRAIN["text"], **options).astype(float), TRAIN["truth"])
    words = plain_tfidf_logits(TRAIN["text"], TRAIN["truth"], TEST["text"])
    expected = (peer.decision_function(embed(TEST["text"], **options)) + words) / 2
    np.testing.assert_allclose(ours.decision_function(TEST["text"]), expected, atol=0.02)


def test_out_of_fold_scores_use_each_folds_own_vocabulary():
    codes, texts = (TRAIN["truth"] == "human").to_numpy(int), TRAIN["text"]
    folds = make_folds(codes, TRAIN["bioproject"].to_numpy(), n_folds=3)
    examples = Examples(Features.of(texts.tolist(), None), codes, np.ones(len(codes)), 2)
    result = fit_grid(examples, folds, "tfidf", Cs=[10], class_weights=[None])
    expected = plain_tfidf_logits(texts[folds != 1], codes[folds != 1], texts[folds == 1])
    np.testing.assert_allclose(result.out_of_fold[folds == 1, 0], expected, atol=0.1)


def test_the_reference_folds_reach_the_target(shared):
    table = pd.read_csv(shared / "metadata/reference_oof_scores.tsv.gz", sep="\t")
    with gzip.open(shared / "metadata/reference_embeddings_mpnet.npy.gz") as file:
        features = Features(count_ngrams(table["text"].tolist()), np.load(file).astype("f4"))
    examples = Examples(features, table["label"].to_numpy(), np.ones(len(table)), 2)
    result = fit_grid(examples, table["fold"].to_numpy(), "both", Cs=[0.01], class_weights=[None])
    assert f1_score(table["label"], result.out_of_fold[:, 0] > 0) >= 0.927
    assert np.median(np.abs(result.parts["TF-IDF"][:, 0] - table["logit_tfidf"])) < 0.03


def test_repeats_count_once_unless_asked():
    texts, labels = [*TRAIN["text"], *["feces"] * 200], [*TRAIN["truth"], *["not_human"] * 200]
    once = TextClassifier(**QUICK).fit(texts[:301], labels[:301]).decision_function(["feces"])
    assert TextClassifier(**QUICK).fit(texts, labels).decision_function(["feces"]) == once
    assert (
        TextClassifier(**QUICK, weights="counts").fit(texts, labels).decision_function(["feces"])
        > once + 1
    )


def test_it_works_in_scikit_learn_and_joins_labels_by_identifier():
    table = TRAIN.set_index("accession")
    scores = cross_val_score(
        TextClassifier(**QUICK),
        table["text"],
        table["truth"],
        groups=table["bioproject"],
        cv=GroupKFold(2),
    )
    assert scores.min() > 0.75
    shuffled = TextClassifier(**QUICK).fit(table["text"], table["truth"][::-1])
    assert shuffled.score(TEST, TEST["truth"]) > 0.8


def test_explanations_and_abstentions():
    classifier = TextClassifier(**QUICK).fit(RECORDS["text"], RECORDS["truth"])
    texts = [
        "isolation: sputum",
        "isolation: caecum",
        "",
        "isolation: quartz xylophone",
        "isolation: feces",
    ]
    table = classifier.explain(texts, min_probability=0.8)
    assert table["label"].tolist() == ["human", "not_human", "", "", ""]
    assert table["words"].tolist()[:2] == ["sputum", "caecum"]
    assert table["abstention"].tolist() == ["", "", "empty text", "unfamiliar text", "uncertain"]
    assert table["probability"][1] == classifier.predict_proba(texts)[1, 1]


@pytest.mark.parametrize("features", ["both", "embedding", "tfidf"])
def test_three_classes_survive_saving(tiny_bert, tmp_path, features):
    labels = TRAIN["truth"].where(~TRAIN["text"].str.contains("swab"), "swab")
    classifier = TextClassifier(tiny_bert, features=features, Cs=[1], cv=2).fit(
        TRAIN["text"], labels
    )
    classifier.save(tmp_path / "model")
    loaded = assaykit.load(tmp_path / "model")
    assert loaded.score(TRAIN["text"], labels) > 0.8
    assert (loaded.predict_proba(TEST["text"]) == classifier.predict_proba(TEST["text"])).all()


def test_a_damaged_model_is_refused(tmp_path):
    TextClassifier(**QUICK).fit(TRAIN["text"], TRAIN["truth"]).save(tmp_path / "model")
    saved = read_model(tmp_path / "model")
    arrays = saved.arrays | {"idf": saved.arrays["idf"][1:]}
    save_model(tmp_path / "model", saved.kind, arrays=arrays, settings=saved.settings)
    with pytest.raises(InputError, match="damaged"):
        assaykit.load(tmp_path / "model")


def test_many_labels_mask_unknowns(tiny_bert):
    labels = pd.DataFrame(
        {word: np.where(RECORDS["text"].str.contains(word), 1, -1) for word in ("swab", "lesion")}
    )
    # Were the unknowns taken for negatives, they would outvote the positives.
    labels.loc[(labels["swab"] == 1) & (labels.index % 3 > 0), "swab"] = 0
    labels["lonely"] = np.where(labels.index == 0, 1, -1)
    texts = RECORDS["text"].tolist()
    masked, negated = (
        TextClassifier(tiny_bert).fit(texts, table).predict_proba(texts)[labels["swab"] == 0, 0]
        for table in (labels, labels.replace(0, -1))
    )
    assert masked.mean() > 2 * negated.mean()
    scores = score_terms(texts, labels, RECORDS["bioproject"].to_numpy(), model="none", folds=3)
    assert scores.index.tolist() == ["swab", "lesion"]
    assert (scores["average_precision"] > 0.9).all()
    np.testing.assert_allclose(
        2 ** scores["log2_ratio"], scores["average_precision"] / scores["prevalence"]
    )


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        (["a b", "c d"], [1, 1], "one class"),
        (["", ""], [0, 1], "empty"),
        ("blood", [0], "list of texts"),
        (["a", "b"], [0], "1 labels"),
    ],
)
def test_bad_input(texts, labels, message):
    with pytest.raises(InputError, match=message):
        TextClassifier("none").fit(texts, labels)


def test_tables_as_pandas_reads_them():
    records = simulate_records(60, unlabelled=0)
    projects = records["bioproject"].where(records.index % 3 > 0)
    classifier = TextClassifier(model="none", Cs=[10], cv=2)
    classifier.fit(records, records[["truth"]], projects)
    respelled = records.rename(columns={"isolation_source": "Isolation Source"})
    assert (classifier.predict_proba(respelled) == classifier.predict_proba(records)).all()
    with pytest.raises(InputError, match="blank"):
        classifier.fit(records, records["truth"].where(records.index > 30, ""))
