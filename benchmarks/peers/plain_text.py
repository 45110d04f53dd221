"""The TF-IDF recipe in plain pandas and scikit-learn: ``train|predict RECORDS FOLDER``."""

import pickle
import sys
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline, make_union

PLACEHOLDERS = {"", "missing", "not collected", "not applicable", "unknown", "na", "n/a", "none"}
FIELDS = ["host_comments", "isolation_source", "isolation_comments", "comments"]


def texts_of(records):
    def cleaned(cell):
        return "; ".join(
            p for p in map(str.strip, cell.split(";")) if p.lower() not in PLACEHOLDERS
        )

    return [
        " | ".join(
            f"{name}: {text}"
            for name, cell in zip(FIELDS, row, strict=True)
            if cell and (text := cleaned(cell))
        )
        for row in zip(*(records[name] for name in FIELDS), strict=True)
    ]


def is_human(hosts):
    return hosts.str.contains(r"homo sapiens|\bhuman\b|patient", case=False)


def fitted(texts, labels, groups):
    """Four values of C and two class weightings on five folds, with one shared vocabulary."""
    words = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True),
    )
    grid = {"C": [1, 3, 10, 30], "class_weight": [None, "balanced"]}
    model = LogisticRegression(solver="liblinear", dual=True, max_iter=1000)
    search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=GroupKFold(5), n_jobs=-1)
    search.fit(words.fit_transform(texts), labels, groups=groups)
    return make_pipeline(words, search.best_estimator_)


def probabilities(model, texts):
    rows, distinct = pd.factorize(pd.Series(texts))
    return model.predict_proba(distinct)[rows, 1]


def main(job, path, folder):
    records = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
    records["text"], saved = texts_of(records), Path(folder, "plain.pickle")
    if job == "train":
        known = records[(records["text"] != "") & ~records["host"].str.lower().isin(PLACEHOLDERS)]
        known = known.assign(label=is_human(known["host"])).drop_duplicates(["text", "label"])
        known = known.sample(frac=0.7, random_state=0)
        saved.write_bytes(pickle.dumps(fitted(known["text"], known["label"], known["bioproject"])))
    else:
        records["human"] = probabilities(pickle.loads(saved.read_bytes()), records["text"])
        records[["accession", "human"]].to_csv(Path(folder, "plain.tsv"), sep="\t", index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
