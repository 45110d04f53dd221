import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import assaykit
from assaykit import AssaykitWarning, InputError
from assaykit.expression.autoencoder.estimator import TopologicalAutoencoder
from assaykit.expression.autoencoder.holdout import hold_out
from assaykit.expression.autoencoder.quality import embedding_quality
from assaykit.expression.autoencoder.settings import LOSSES
from assaykit.expression.balancing import borderline_smote

torch = pytest.importorskip("torch")

SMALL = {
    "fast": {"architecture": "fast", "hidden": (32,), "device": "cpu"},
    "full": {"architecture": "full", "hidden": (32, 16), "learning_rate": 5e-3, "device": "cpu"},
}
both_forms = pytest.mark.parametrize("form", SMALL)


def curved(n=160, genes=40):
    """Three hidden factors, seen through genes that respond to them non-linearly."""
    rng = np.random.default_rng(0)
    signal = np.sin(rng.normal(size=(n, 3)) @ rng.normal(size=(3, genes)) + rng.normal(size=genes))
    values = 4 + signal + 0.05 * rng.normal(size=(n, genes))
    return pd.DataFrame(values).rename(index="s{}".format, columns="g{}".format)


X = curved()


def small(form="fast", **options):
    return TopologicalAutoencoder(**{"latent_dim": 3, "epochs": 3, **SMALL[form], **options})


@both_forms
@pytest.mark.parametrize(
    ("loss", "metric"),
    [
        *[(loss, None) for loss in LOSSES if loss != "none"],
        ("distance", "pearson"),
        ("coast", "euclidean"),
    ],
)
def test_each_loss_steers_the_latent_space(form, loss, metric):
    options = {"loss": loss, "metric": metric, "adaptive": False, "validation_fraction": 0}
    ignored, weighted = (
        small(form, epochs=10, topo_weight=weight, **options).fit(X).history_ for weight in (0, 20)
    )
    assert ignored["train_reconstruction"][10] < ignored["train_reconstruction"][1]
    assert weighted["train_structure"][10] < ignored["train_structure"][10]


def beats_pca(values, latent_dim):
    test = hold_out(len(values), 0.2)
    model = TopologicalAutoencoder(latent_dim).fit(values[~test])
    pca = PCA(latent_dim, random_state=0).fit(values[~test])
    latents = {"ours": model.transform(values[test]), "pca": pca.transform(values[test])}
    quality = embedding_quality(values[test], latents)[["neighbor_recall", "distance_correlation"]]
    return (quality.loc["ours"] > quality.loc["pca"]).all()


def test_beats_pca_on_curved_data():
    assert beats_pca(curved(500).to_numpy(), 3)


@pytest.mark.parametrize("name", ["tcga_brca_rsem", "rnaseqdb_counts"])
def test_beats_pca_on_real_data(shared, name):
    table = pd.read_csv(shared / f"expression/{name}.tsv.gz", sep="\t", index_col=0).T
    if name == "rnaseqdb_counts":
        table = 1e6 * table.div(table.sum(axis=1), axis=0)
    assert beats_pca(np.log1p(table.to_numpy()), 16)


@both_forms
def test_the_history_is_in_gene_space_and_the_best_epoch_is_kept(form):
    model = small(form, loss="none", n_axes=5, epochs=200, patience=3, learning_rate=0.05).fit(X)
    history = model.history_
    assert history["validation_loss"].idxmin() == model.best_epoch_ == history.index[-1] - 3
    held = X[hold_out(len(X), model.settings_.validation_fraction)]
    error = ((model.inverse_transform(model.transform(held)) - held) ** 2).mean(axis=1)
    np.testing.assert_allclose(model.reconstruction_error(held), error, rtol=1e-4)
    recorded = history.loc[model.best_epoch_, "validation_reconstruction"]
    assert recorded == pytest.approx(error.mean(), rel=1e-4)


def test_kendall_weights_start_at_the_ratio_of_the_losses_and_move():
    history = small(loss="coast").fit(X).history_
    start = history.loc[0]
    ratio = start["train_reconstruction"] / start["train_structure"]
    assert start["structure_weight"] == pytest.approx(ratio, rel=1e-4)
    assert history["structure_weight"].nunique() == history["bandwidth"].nunique() == 4


def test_kendall_weights_do_not_cancel_the_multiplier():
    usual, tenfold = (
        small(loss="coast", topo_multiplier=m, epochs=1).fit(X).history_.loc[0] for m in (1e3, 1e4)
    )
    assert tenfold["train_structure"] == pytest.approx(10 * usual["train_structure"], rel=1e-4)
    assert tenfold["structure_weight"] == pytest.approx(usual["structure_weight"], rel=1e-4)


def test_a_weight_of_zero_is_a_plain_autoencoder():
    plain, unweighted = small(loss="none"), small(topo_weight=0)
    np.testing.assert_allclose(plain.fit_transform(X), unweighted.fit_transform(X), atol=1e-5)


def test_relu_output_is_never_negative_and_warns_of_negative_input():
    with pytest.warns(AssaykitWarning, match="ReLU output cannot"):
        model = small("full", relu_output=True).fit(X - 4)
    assert model.inverse_transform(model.transform(X - 4)).min(axis=None) == 0


def test_bfloat16_trains_as_well_as_float32():
    errors = [
        small("full", precision=precision, epochs=10).fit(X).reconstruction_error(X).mean()
        for precision in ("float32", "bfloat16")
    ]
    assert errors[0] != errors[1]
    assert errors[1] == pytest.approx(errors[0], rel=0.05)


@both_forms
def test_a_seed_fixes_the_result_and_nothing_else_changes(form):
    values = X.to_numpy(np.float32, copy=True)
    values.flags.writeable = False
    before = torch.get_rng_state(), torch.get_num_threads()
    first = small(form).fit_transform(values)
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == torch.get_num_threads()
    np.testing.assert_array_equal(first, small(form).fit_transform(values))
    assert not np.allclose(first, small(form, random_state=1).fit_transform(values))


@both_forms
def test_a_saved_model_gives_the_same_answers(form, tmp_path):
    model = small(form, loss="coast", latent_dim=np.int64(3)).fit(X)
    model.save(tmp_path / "model")
    loaded = assaykit.load(tmp_path / "model")
    latent = loaded.transform(X[X.columns[::-1]])
    pd.testing.assert_frame_equal(latent, model.transform(X))
    pd.testing.assert_frame_equal(loaded.inverse_transform(latent), model.inverse_transform(latent))
    pd.testing.assert_frame_equal(loaded.history_, model.history_)
    assert loaded.best_epoch_ == model.best_epoch_
    pd.testing.assert_frame_equal(clone(loaded).fit_transform(X), latent)


def test_every_kind_of_input_gives_one_result():
    model = small().fit(X)
    expected = model.transform(X)
    assert list(expected.columns) == ["latent_1", "latent_2", "latent_3"]
    shuffled = anndata.AnnData(X.assign(extra=1.0).iloc[:, ::-1])
    shuffled.X = sparse.csr_matrix(shuffled.X)
    pd.testing.assert_frame_equal(model.transform(shuffled), expected)
    np.testing.assert_array_equal(model.transform(X.to_numpy()), expected)
    np.testing.assert_allclose(model.transform(X[:1]), expected[:1], atol=1e-5)


def test_works_in_a_pipeline():
    labels = np.arange(len(X)) % 2
    pipeline = make_pipeline(small(latent_dim=8), LogisticRegression())
    assert cross_val_score(pipeline, X.add(labels, axis=0), labels, cv=2).min() > 0.9


@both_forms
@pytest.mark.parametrize("values", [X[:5], X.iloc[:, :2], X * 0 + 1], ids=["5", "2", "constant"])
def test_few_samples_few_genes_and_constant_data_work(form, values):
    latent = small(form, latent_dim=8).fit_transform(values)
    assert latent.shape == (len(values), 8) and np.isfinite(latent).all(axis=None)


def test_validation_keeps_groups_whole_and_survives_a_rare_class():
    groups = np.arange(100) // 4
    held = hold_out(100, 0.2, labels=groups == 0, groups=groups)
    assert held.sum() == 20 and not set(groups[held]) & set(groups[~held])
    labels = np.arange(100) < 10
    assert hold_out(100, 0.2, labels=labels)[labels].sum() == 2


def test_oversampled_points_cannot_be_decoded():
    model = small().fit(X)
    balanced = borderline_smote(model.transform(X), np.arange(len(X)) < 40)
    for points in (balanced.points, balanced.points[balanced.synthetic]):
        with pytest.raises(InputError, match="cannot be decoded"):
            model.inverse_transform(points)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "mse"}, "choose from 'neighbors'"),
        ({"metric": "pearson", "latent_dim": 2}, "at least 3 dimensions"),
        ({"relu_output": True}, "full-width"),
        ({"latent_dim": 0}, "latent_dim must be"),
        ({"eps": 0}, "eps must be a number above 0"),
        ({"topo_weight": float("nan")}, "topo_weight must be"),
        ({"validation_fraction": 1}, "from 0 to 0.5"),
        ({"device": "tpu"}, "device cannot be"),
        ({"learning_rate": 1e12}, "not a finite number"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        small(**options).fit(X)


def test_bad_data_are_named():
    holed = X.copy()
    holed.loc["s7", "g3"] = np.nan
    with pytest.raises(InputError, match="sample 's7', column 'g3' is nan"):
        small().fit(holed)
    model = small().fit(X)
    with pytest.raises(InputError, match="lack genes that the model needs: 'g3'"):
        model.transform(X.drop(columns="g3"))
    with pytest.raises(InputError, match="fitted on 40 genes"):
        model.transform(X.to_numpy().T)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs PyTorch with a GPU")
@pytest.mark.parametrize("precision", ["float32", "auto"])
@pytest.mark.parametrize("loss", LOSSES)
@both_forms
def test_the_gpu_agrees_with_the_cpu(form, loss, precision, tmp_path):
    on_cpu = small(form, loss=loss, precision="float32").fit(X)
    on_gpu = small(form, loss=loss, precision=precision, device="cuda").fit(X)
    assert next(on_gpu.network_.parameters()).is_cuda
    np.testing.assert_allclose(on_gpu.history_, on_cpu.history_, rtol=0.05, atol=1e-4)
    on_gpu.save(tmp_path / "model")
    np.testing.assert_allclose(
        assaykit.load(tmp_path / "model").transform(X), on_gpu.transform(X), atol=1e-3
    )
