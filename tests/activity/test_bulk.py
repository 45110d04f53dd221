import numpy as np
import pandas as pd
import pytest
from scipy import stats

from assaykit import AssaykitWarning, InputError
from assaykit.activity import bulk, load_signature, ridge


def log_cpm(counts):
    counts = counts.astype(float)
    return np.log2(counts.div(counts.sum(axis=1), axis=0) * 1e6 + 1)


def by_hand(table, changes):
    """Samples × signatures for ungrouped signatures, straight from the definition."""
    return ridge((table - table.mean()) / table.std(), changes.T).zscore.T


def assert_scores(result, expected):
    np.testing.assert_allclose(result.to_df()[expected.columns], expected, atol=1e-8)


def test_planted_proteins_lead(table, samples):
    result = bulk(samples, signature=table, control={"condition": "control"})
    assert list(result.to_df().loc["Change"].nlargest(3).index) == list(table.columns[:3])
    np.testing.assert_allclose(
        result.layers["padj"], stats.false_discovery_control(result.layers["pvalue"], axis=1)
    )


def test_counts_linear_values_and_logs_agree(table, samples):
    logs = log_cpm(samples.to_df())
    expected = by_hand(table, logs - logs.mean())
    for data in (samples, 2**logs - 1, logs, logs.T):
        assert_scores(bulk(data, signature=table, group=False), expected)


def test_wide_logs_around_zero_need_the_users_word(table, samples):
    logs = log_cpm(samples.to_df())
    wide = 3 * (logs - np.median(logs))
    with pytest.raises(InputError, match="--differential.*--scale log"):
        bulk(wide, signature=table)
    assert_scores(bulk(wide, signature=table, scale="log"), bulk(logs, signature=table).to_df())


def test_logs_centred_by_sample_need_the_users_word(table, samples):
    logs = log_cpm(samples.to_df())
    centred = logs.sub(logs.median(axis=1), axis=0) / 2
    with pytest.raises(InputError, match="--differential.*--scale log"):
        bulk(centred, signature=table)
    result = bulk(centred, signature=table, group=False, scale="log")
    assert_scores(result, by_hand(table, centred - centred.mean()))
    with pytest.raises(InputError, match="pass --differential.$"):
        bulk(logs - logs.mean(), signature=table, scale="log")


@pytest.mark.parametrize(("level", "spread"), [(8, 1.5), (7, 0.2), (-1, 2)])
def test_logs_of_variable_genes_are_expression(table, level, spread):
    values = np.random.default_rng(0).normal(level, spread, (6, len(table))).clip(0)
    logs = pd.DataFrame(values, columns=table.index)
    assert_scores(bulk(logs, signature=table, group=False), by_hand(table, logs - logs.mean()))


def test_ratios_with_a_long_tail_are_not_expression(table):
    ratios = 2 ** (np.random.default_rng(0).standard_t(2, (3, len(table))).clip(-30, 30) / 2)
    with pytest.raises(InputError, match="like ratios.*pass --scale linear"):
        bulk(pd.DataFrame(ratios, columns=table.index), signature=table)


def test_controls(table, samples):
    logs = log_cpm(samples.to_df()).set_axis(samples.obs["patient"].to_numpy())
    controls, treated = logs[::2], logs[1::2]
    options = {"signature": table, "group": False, "control": controls[::-1]}
    assert_scores(
        bulk(treated, **options), by_hand(table, (treated - controls.mean()).mean().to_frame().T)
    )
    assert_scores(
        bulk(treated, per_sample=True, **options), by_hand(table, treated - controls.mean())
    )
    assert_scores(
        bulk(treated, paired=True, per_sample=True, **options), by_hand(table, treated - controls)
    )


def test_fold_changes_and_ratios(table, samples):
    logs = log_cpm(samples.to_df())
    changes, options = (
        logs - logs.mean(),
        {"signature": table, "group": False, "differential": True},
    )
    assert_scores(bulk(changes[:1], **options), by_hand(table, changes[:1]))
    assert_scores(bulk(changes.iloc[0], **options), by_hand(table, changes[:1]))
    assert_scores(bulk(2**changes, scale="linear", **options), by_hand(table, changes))


def test_a_table_of_differential_expression(table, samples, tmp_path):
    logs = log_cpm(samples.to_df())
    change, path = logs.iloc[1] - logs.iloc[0], tmp_path / "deseq.csv"
    columns = {"baseMean": logs.mean(), "log2FoldChange": change, "stat": change**3, "padj": np.nan}
    pd.DataFrame(columns).reindex([*change.index, "UNTESTED"]).to_csv(path)
    with pytest.warns(AssaykitWarning, match="not log fold changes: 3"):
        result = bulk(path, signature=table, group=False, differential=True)
    assert_scores(result, by_hand(table, change.to_frame().T))
    with pytest.raises(InputError, match="--differential to score its column 'log2FoldChange'"):
        bulk(path, signature=table)
    pd.DataFrame(columns).assign(cluster=np.arange(len(change)) % 3).to_csv(path)
    with pytest.raises(InputError, match="one for each cluster"):
        bulk(path, signature=table, differential=True)
    plain = change.to_frame("logFC").assign(logFC_SE=0.1, group=np.where(change > 0, "up", "down"))
    plain.to_csv(path)
    assert_scores(
        bulk(path, signature=table, group=False, differential=True),
        result.to_df().set_axis(["logFC"]),
    )
    pd.concat([plain.assign(coef="a"), plain.assign(coef="b")]).to_csv(path)
    with pytest.raises(InputError, match="one for each coef"):
        bulk(path, signature=table, differential=True)


@pytest.mark.parametrize(("shift", "shared"), [(0.5, 0), (1, 0), (3, 0), (0.8, 0.5)])
def test_shifted_fold_changes_are_not_expression(table, shift, shared):
    rng = np.random.default_rng(0)
    values = shift + rng.normal(0, 0.4, (4, len(table))) + rng.normal(0, shared, len(table))
    with pytest.raises(InputError, match="--differential"):
        bulk(pd.DataFrame(values, columns=table.index), signature=table)


def test_a_file_for_each_sample_with_compound_names(table, samples, tmp_path):
    counts = samples.to_df()[:4]
    for name, row in counts.iterrows():
        (tmp_path / name).mkdir()
        halves = pd.concat([row / 4, row * 0.75])
        names = [
            f"ENST{n:011}.1|ENSG1|-|-|{g}-201|{g}|9|lncRNA|" for n, g in enumerate(halves.index)
        ]
        columns = {"Name": names, "Length": 9, "TPM": 1.5, "NumReads": halves.to_numpy()}
        pd.DataFrame(columns).to_csv(tmp_path / name / "quant.sf", sep="\t", index=False)
    expected = bulk(counts, signature=table).to_df()
    for data in (tmp_path, sorted(tmp_path.iterdir()), counts.add_suffix("|7157")):
        assert_scores(bulk(data, signature=table), expected)


def test_near_identical_signatures_share_a_score(table, samples):
    result = bulk(samples, signature=table)
    assert result.var.loc["PROTEIN29", "group"] == "PROTEIN29|PROTEIN30"
    merged = table.iloc[:, :-1].assign(PROTEIN29=table.iloc[:, -2:].mean(axis=1))
    logs = log_cpm(samples.to_df())
    expected = by_hand(merged, logs - logs.mean())
    assert_scores(result, expected.assign(PROTEIN30=expected["PROTEIN29"]))


def test_a_failed_sample_scores_zero_and_spoils_no_other(table, samples):
    counts = samples.to_df()
    with pytest.warns(AssaykitWarning, match="'failed'"):
        result = bulk(pd.concat([counts, (counts[:1] * 0).set_axis(["failed"])]), signature=table)
    assert not result.X[-1].any() and (result.layers["pvalue"][-1] == 1).all()
    assert_scores(result[:-1], bulk(counts, signature=table).to_df())


def test_gene_names(table, samples):
    counts = samples.to_df()
    expected = bulk(counts, signature=table).to_df()
    with pytest.warns(AssaykitWarning, match="duplicate genes: 40"):
        assert_scores(
            bulk(pd.concat([counts.iloc[:, :40] // 3, counts], axis=1), signature=table), expected
        )
    with pytest.warns(AssaykitWarning, match="case is ignored"):
        assert_scores(bulk(counts.rename(columns=str.title), signature=table), expected)
    samples.var["gene_name"], samples.var_names = (
        samples.var_names,
        [f"ENSG{n}.2" for n in range(1500)],
    )
    assert_scores(bulk(samples, signature=table), expected)


def test_samples_and_controls_keep_the_same_duplicate(table, samples):
    counts = samples.to_df()
    copies = counts.iloc[:, :200].mul([3, 3, 3, 3, 0, 0, 0, 0], axis=0)
    counts = pd.concat([counts, copies], axis=1)
    sheet = pd.DataFrame({"sample": counts.index, "arm": ["case"] * 4 + ["control"] * 4})
    together = bulk(counts, signature=table, samples=sheet, control={"arm": "control"})
    assert_scores(bulk(counts[:4], signature=table, control=counts[4:]), together.to_df())


@pytest.mark.parametrize("order", [1, -1])
def test_a_gene_map_adds_up_counts(table, samples, tmp_path, order):
    counts = samples.to_df()
    halves = pd.concat(
        [(counts // 2).add_suffix("a"), (counts - counts // 2).add_suffix("b")], axis=1
    )
    pairs = pd.DataFrame({"mouse": halves.columns, "human": [*counts.columns] * 2})
    pairs.iloc[:, ::order].to_csv(tmp_path / "map.csv", index=False)
    assert_scores(
        bulk(halves, signature=table, gene_map=tmp_path / "map.csv"),
        bulk(counts, signature=table).to_df(),
    )


def test_missing_values_are_refused_or_dropped(table, samples):
    logs = log_cpm(samples.to_df())
    logs.loc["P02_control", "GENE77"] = np.nan
    with pytest.raises(InputError, match="'GENE77' in 'P02_control': a missing value"):
        bulk(logs, signature=table)
    assert_scores(
        bulk(logs, signature=table, drop_missing=True),
        bulk(logs.dropna(axis=1), signature=table).to_df(),
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda counts: counts[:1], {}, "nothing to compare it against"),
        (lambda counts: counts.add_prefix("ENSG"), {}, "shares only 0 genes.*--gene-map"),
        (lambda counts: log_cpm(counts) - log_cpm(counts).mean(), {}, "pass --differential"),
        (lambda counts: counts[:0], {}, "no samples"),
        (lambda counts: counts.iloc[[0, 1, 0]], {}, "more than one sample named"),
        (lambda counts: counts.reindex([*counts.index, "x"]), {"drop_missing": True}, "of 'x' are"),
        (lambda counts: (counts + 1) / (counts + 1).mean(), {}, "like ratios"),
        (log_cpm, {"scale": "counts"}, "second log"),
        (log_cpm, {"differential": True}, "not look like log fold changes"),
        (lambda counts: counts, {"scale": "log"}, "too large for logs"),
        (lambda counts: counts, {"paired": True}, "needs --control"),
    ],
)
def test_bad_input_is_named(table, samples, change, options, message):
    with pytest.raises(InputError, match=message):
        bulk(change(samples.to_df()), signature=table, **options)


def test_signature_tables(table, tmp_path):
    table.rename(columns={"PROTEIN1": "Activin A"}).to_csv(
        tmp_path / "s.tsv.gz", sep="\t", index_label=False
    )
    loaded = load_signature(tmp_path / "s.tsv.gz")
    assert loaded.columns[0] == "Activin A"
    np.testing.assert_allclose(loaded, table)
    with pytest.warns(AssaykitWarning, match="wrong way round"):
        load_signature(table.T)
    with pytest.raises(InputError, match="'secact', 'cytosig'"):
        load_signature("secat")
