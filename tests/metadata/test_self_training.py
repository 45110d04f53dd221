import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from assaykit.metadata import run_compare, simulate_records
from assaykit.metadata.self_training import pseudo_thresholds


def table(folder, name):
    return pd.read_csv(folder / name, sep="\t")


def thresholds(confidence, right, **options):
    chances = np.column_stack([1 - confidence, confidence])
    return pseudo_thresholds(chances, np.asarray(right, int), 0.98, **options)


@pytest.mark.parametrize(("groups", "expected"), [(148, np.inf), (149, 0.6)])
def test_it_takes_149_groups_without_error(groups, expected):
    found = thresholds(np.linspace(0.99, 0.6, groups), np.ones(groups), bounded=True)
    assert found.tolist() == [np.inf, expected]


def test_the_scan_stops_where_the_exact_bound_first_fails():
    confidence = np.linspace(0.999, 0.501, 1000)
    right = np.random.default_rng(0).random(1000) > np.where(confidence > 0.8, 0.001, 0.08)
    taken = 149
    while (
        binomtest(int(right[: taken + 1].sum()), taken + 1, alternative="greater")
        .proportion_ci()
        .low
        >= 0.98
    ):
        taken += 1
    assert thresholds(confidence, right, bounded=True)[1] == confidence[taken - 1]
    observed = np.flatnonzero(right.cumsum() / np.arange(1, 1001) >= 0.98)[-1]
    assert thresholds(confidence, right, bounded=False)[1] == confidence[observed]


def test_pseudo_labels_are_right_capped_and_not_kept_without_a_gain(trained):
    records, folder = trained
    given = table(folder, "pseudo_labels_round_1.tsv").merge(records[["accession", "truth"]])
    assert len(given) > 200
    assert (given["pseudo_label"] == given["truth"]).mean() > 0.95
    samples = pd.read_parquet(folder / "samples.parquet").merge(given[["accession"]])
    assert set(samples["pool_status"]) == {"usable"}
    assert samples["cluster"].value_counts().max() <= 5
    assert table(folder, "pseudo_sample.tsv")["pseudo_label"].value_counts().max() == 100
    second = json.loads((folder / "stage2.json").read_text())
    assert second["gain"]["low"] <= 0
    assert (
        (folder / "model").read_bytes()
        == (folder / "stage1.model").read_bytes()
        != (folder / "stage2.model").read_bytes()
    )


def bridged_records():
    """Half of the labelled texts have only a rare word, which the pool pairs with a telling one."""
    rng = np.random.default_rng(0)
    rare = ["".join(rng.choice(list("bcdfghjklmnpqrstvwxz"), 7)) for _ in range(1400)]
    telling, hosts = ("sputum patient", "broiler caecum"), ("human", "chicken")
    rows = [(f"{telling[n % 2]} {word}", hosts[n % 2]) for n, word in enumerate(rare[:700])]
    rows += [(word, hosts[n % 2]) for n, word in enumerate(rare[700:])]
    rows += [(f"{telling[n % 2]} {word}", "") for n, word in enumerate(rare[700:])]
    return pd.DataFrame(rows, columns=["isolation_source", "host"])


def test_stage_two_is_saved_when_the_pool_teaches_something(train):
    outcome = train(bridged_records())
    assert (outcome.folder / "model").read_bytes() == (outcome.folder / "stage2.model").read_bytes()
    assert run_compare(outcome.folder, report=False).result.headline[1] == "stage 2"
    gain = table(outcome.folder, "differences.tsv").query("metric == 'f1'")
    assert (gain["low"] > 0.05).all()
    assert (
        table(outcome.folder, "paired_tests.tsv")[["sign_flip_p", "mcnemar_p"]].max(axis=None)
        < 0.01
    )


def test_the_classic_recipe(train, tiny_bert):
    records = simulate_records(300)
    records.loc[:39, ["isolation_source", "comments"]] = "feces", ""
    folder = train(
        records, preset="classic", model=tiny_bert, Cs=[0.01, 1], target_precision=0.8
    ).folder
    assert json.loads((folder / "stage1.json").read_text())["setting"]["features"] == "embedding"
    grid = table(folder, "grid.tsv")
    assert grid["f1"][grid["chosen"]].item() == grid["f1"].max()
    samples = pd.read_parquet(folder / "samples.parquet")
    fitted = samples.query("fold >= 0")
    assert samples.query("split == 'train'")["conflicting"].any()
    assert not fitted["conflicting"].any()
    given = table(folder, "pseudo_labels_round_1.tsv")
    assert 0 < len(given) <= fitted["text_hash"].nunique()
    assert (given["pseudo_label"] == "human").mean() == pytest.approx(
        (fitted["label"] == "human").mean(), abs=0.03
    )
    scored = run_compare(folder).result.predictions
    assert len(scored) == len(
        samples.query("split == 'test'").drop_duplicates(["text_hash", "label"])
    )
