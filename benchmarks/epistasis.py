"""Epistasis: speed beside multidms, scaling, held-out accuracy, and the calibration of calls."""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from assaykit import AssaykitWarning, epistasis, load
from assaykit.epistasis import fit, read_variants, score, simulate_counts, simulate_scan
from assaykit.epistasis.problem import Parameters, Settings, apply_link, objective
from assaykit.epistasis.scan import prepare
from assaykit.epistasis.study import set_up
from assaykit.io.tables import write_table
from benchmarks.harness import ASSAYKIT, DATA, Row, best_time, peer_python, run_peer, run_process

warnings.simplefilter("ignore", AssaykitWarning)

FOLDER = DATA / "epistasis"
SIM3, REFERENCE = FOLDER / "sim3_scores.csv.gz", "Omicron_BA1"
PEERS = {
    "0.4.0": (
        "multidms==0.4.0 jax==0.4.24 jaxlib==0.4.24 jaxopt==0.8.3 numpy<2 scipy<1.13 pandas<2.3",
        2500,
        Settings(lasso=4e-5, ridge=1e-7, intercept_ridge=1e-3, offsets="shared"),
    ),
    "1.2.0": (
        "multidms==1.2.0 jax==0.10.2 jaxopt==0.8.5",
        15,
        Settings(lasso=8e-5, ridge=1e-6, intercept_ridge=1e-2),
    ),
}


def _write_for_peer(scan, scratch):
    """Each condition's variants with the bundle added, as multidms encodes them."""
    design, n = scan.design, scan.design.n_conditions
    for number in range(n):
        rows = np.flatnonzero(design.condition == number)
        rows = rows[np.argsort(design.sizes[rows] > 0, kind="stable")]
        bundle = sparse.csr_array(scan.encoding.bundles[None, :, number])
        x = design.matrix[rows][:, number::n] + bundle[np.zeros(len(rows), int)]
        sparse.save_npz(scratch / f"x{number}.npz", sparse.csr_matrix(x, dtype=np.int8))
        np.save(scratch / f"y{number}.npy", scan.table["func_score"].to_numpy()[rows])


def _peer_objective(scan, settings, result):
    effects, alpha = np.array(result["effects"]).T.copy(), np.array(result["alpha"])
    latent = result["beta0"] + (effects * scan.encoding.bundles).sum(axis=0)
    offset = (
        result["bias"] + alpha * apply_link("sigmoid", latent) if "bias" in result else 0 * alpha
    )
    point = Parameters(effects, latent, alpha, offset, 0 * alpha)
    return objective(set_up(scan, settings, alpha=6).problems[0], settings, point)


def _command(path, reference, scratch, *more):
    out = ["--out", scratch / "out", "--overwrite", "--quiet"]
    return run_process([*ASSAYKIT, "epistasis", "fit", path, "--reference", reference, *out, *more])


def against_multidms(version, scratch, *, path=SIM3, reference=REFERENCE):
    """The peer's reference run, then our fit of the same objective with its alpha."""
    requirements, steps, settings = PEERS[version]
    variants = read_variants(path)
    scan = prepare(variants, reference=reference, multidms_sites=True)
    _write_for_peer(scan, scratch)
    theirs = run_peer(peer_python(*requirements.split()), "multidms_fit.py", scratch, steps)
    ours = partial(
        fit,
        variants,
        reference=reference,
        lasso=settings.lasso,
        ridge=settings.ridge,
        intercept_ridge=settings.intercept_ridge,
        alpha=dict(zip(scan.encoding.conditions, theirs["alpha"], strict=True)),
        form="0.4.0" if version == "0.4.0" else "current",
        multidms_sites=True,
    )
    model, peer, name = ours(), f"multidms {version}", path.name.split(".")[0]
    note = f"objective {model.objective:.4f} against {_peer_objective(scan, settings, theirs):.4f}"
    note += f"; {'converged' if model.converged else 'NOT converged'} in {model.sweeps} sweeps"
    seconds = theirs["seconds"]
    yield Row(f"{name}: same objective and α", best_time(ours), peer, seconds, "50x", note=note)
    usual = partial(fit, variants, reference=reference, lasso=8e-5, ridge=1e-7, alpha=6)
    yield Row(f"{name}: λ = 8e-5, α = 6", best_time(usual), peer, seconds, "50x")
    whole, peak = min(_command(path, reference, scratch) for _ in range(2))
    yield Row(f"{name}: default command", whole, peer, seconds, "4x, 1 GB", note=f"{peak:.2f} GB")


def small(scratch):
    """The sparse 10k file, where start-up and the search for settings weigh most.

    With sim3's settings the curve of 0.4.0 collapses to α = 0 here, so only 1.2.0 runs.
    """
    path = FOLDER / "spike_delta_ba1_10k.csv.gz"
    yield from against_multidms("1.2.0", scratch, path=path, reference="Omicron_BA1-2")


def scaling(scratch):
    """The default command on simulations of sim3's size, ten times it, and 20 conditions."""
    for n_conditions, n_variants in ((3, 45_000), (3, 450_000), (20, 45_000)):
        names = [f"homolog{number}" for number in range(n_conditions)]
        variants = simulate_scan(n_sites=430, n_variants=n_variants, conditions=names).variants
        write_table(variants.drop(columns="true_score"), scratch / "scan.csv")
        seconds, peak = _command(scratch / "scan.csv", names[0], scratch)
        note = f"{1e6 * seconds / len(variants):.0f} µs per variant; {peak:.2f} GB"
        yield Row(f"default command, {n_conditions} × {n_variants:,}", seconds, note=note)


def _sizes(scratch, n_sites, n_variants):
    """Every function and command, on a scan of four conditions that nothing was tuned on."""
    scan = simulate_scan(n_sites=n_sites, n_variants=n_variants, conditions="abcd", seed=11)
    variants, repeats = scan.variants.drop(columns="true_score"), 1 if n_variants > 10**5 else 3
    counts = simulate_counts(scan.variants).drop(columns="true_score")
    write_table(variants.round(4), scores := scratch / "scores.csv")
    write_table(counts, reads := scratch / "counts.csv")
    write_table(scan.truth.assign(times_seen_a=1), mutations := scratch / "mutations.csv")
    (design := scratch / "design.csv").write_text("file\nscores.csv\n")
    given = {"reference": "a", "ridge": 1e-7, "alpha": 6}
    model = fit(variants, lasso=40 / len(variants), **given)
    shape = {"theta_scale": 6, "theta_bias": -3.7, "phi_wt": 0.5}
    converted = partial(epistasis.convert, mutations, variants=variants, **shape)
    converted().save(scratch)
    model.save(scratch / "model")
    split = "pandas str.split", lambda: variants["aa_substitutions"].str.split()
    read = "pandas read_csv", partial(pd.read_csv, scores)
    functions = {
        "read_variants": (partial(read_variants, scores), read),
        "read_design": (partial(epistasis.read_design, design), read),
        "score": (partial(epistasis.score, counts), split),
        "fit, settings given": (partial(fit, variants, lasso=model.lasso, **given), split),
        "fit_path, 9 weights": (partial(epistasis.fit_path, variants, **given), split),
        "predict": (partial(model.predict, variants), split),
        "convert": (converted, split),
        "read_parameters": (partial(epistasis.read_parameters, scratch), None),
        "calls and sites": (lambda: (model.calls(), model.sites()), None),
        "figures": (model.figures, None),
        "save and load": (lambda: (model.save(scratch / "model"), load(scratch / "model")), None),
    }
    for name, (ours, floor) in functions.items():
        beside = (floor[0], best_time(floor[1], repeats)) if floor else ()
        yield Row(f"{name}, {len(variants):,}", best_time(ours, repeats), *beside)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in shape.items()]
    copy = f"import pandas as pd; pd.read_csv({str(scores)!r}).to_csv({str(scratch / 'copy')!r})"
    floor = run_process([sys.executable, "-c", copy])[0]
    for words in (
        ["score", reads],
        ["fit", scores, "--reference", "a"],
        ["predict", scratch / "model", scores],
        ["convert", mutations, *flags, "--variants", scores],
    ):
        out = ["--out", scratch / "out", "--overwrite", "--quiet"]
        seconds, peak = run_process([*ASSAYKIT, "epistasis", *words, *out])
        job = f"command {words[0]}, {len(variants):,}"
        yield Row(job, seconds, "pandas copy", floor, note=f"{peak:.2f} GB")


def other_commands(scratch):
    out = ["--out", scratch / "other", "--overwrite", "--quiet"]
    _command(SIM3, REFERENCE, scratch, "--lasso", "8e-5", "--alpha", "6")
    shape = ["--theta-scale", "7.4", "--theta-bias", "-3.4", "--phi-wt", "-0.4"]
    table = [FOLDER / "spike_mutations_df_2023.csv.gz", "--dataset", "1", "--reference", REFERENCE]
    barcodes = FOLDER / "spike_delta_barcode_counts.parquet"
    libraries = ["--condition-column", "library", "--reference", "Lib-2"]
    commands = {
        "score, 328,228 barcodes": ["score", barcodes],
        "fit --loss counts, 4 replicates": ["fit", barcodes, "--loss", "counts"],
        "fit --loss counts, 4 conditions": ["fit", barcodes, "--loss", "counts", *libraries],
        "predict, sim3": ["predict", scratch / "out", SIM3],
        "convert, with sim3's variants": ["convert", *table, *shape, "--variants", SIM3],
        "fit, 530,737 GB1 sequences": ["fit", FOLDER / "gb1_mavenn.csv.gz"],
    }
    for job, words in commands.items():
        seconds, peak = run_process([*ASSAYKIT, "epistasis", *words, *out])
        yield Row(job, seconds, note=f"{peak:.2f} GB")


def cluster(scratch):
    """Four replicates with five folds each, on one and on two one-thread workers."""
    from distributed import Client, LocalCluster

    variants = simulate_scan(n_sites=430, n_variants=60_000, n_replicates=4).variants
    seconds = {}
    for workers in (1, 2):
        shape = {"n_workers": workers, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(host="127.0.0.1", **shape) as local, Client(local) as client:
            job = partial(fit, reference="reference", folds=5, scheduler=client)
            job(variants.iloc[::200])  # Workers load their kernels.
            seconds[workers] = best_time(partial(job, variants), 1)
    yield Row("480,000 variants, two workers", seconds[2], "one worker", seconds[1], "1.7x")


def _held_out_r2(variants, held_out, **options):
    test = variants[held_out]
    predicted, observed = fit(variants[~held_out], **options).predict(test), test["func_score"]
    known = np.isfinite(predicted)
    return 1 - ((predicted - observed)[known] ** 2).mean() / observed[known].var(ddof=0)


def accuracy(scratch):
    path = FOLDER / "gb1_mavenn.csv.gz"
    split = pd.read_csv(path, usecols=["set"])["set"]
    gb1 = read_variants(path)[split != "validation"]
    r2 = _held_out_r2(gb1, split[gb1.index] == "test")
    yield Row("GB1, its test split", r2, target="0.935", unit="R²")
    gfp = read_variants(FOLDER / "avgfp_sarkisyan.tsv.gz")
    yield Row("avGFP, every fifth", _held_out_r2(gfp, gfp.index % 5 == 4), target="0.94", unit="R²")
    rows = read_variants(FOLDER / "spike_delta_ba1_10k.csv.gz")
    rows = rows.groupby(["condition", "aa_substitutions"], as_index=False)["func_score"].mean()
    fifths = np.random.default_rng(7).integers(5, size=len(rows))
    scores = [_held_out_r2(rows, fifths == k, reference="Omicron_BA1-2") for k in range(5)]
    note = f"from {min(scores):.3f} to {max(scores):.3f}"
    yield Row("10k file, five folds", np.mean(scores), target="0.1", unit="R²", note=note)


def _calls_row(job, fits):
    """The share of false calls over pairs of a model and its true shifts."""
    parts = []
    for model, truth in fits:
        shifts = model.shifts().dropna(subset="q")
        cells = zip(shifts.index, "shift_" + shifts["condition"], strict=True)
        true = truth.filter(like="shift_").stack().reindex(list(cells)).to_numpy()
        parts.append(shifts.assign(true=true))
    shifts = pd.concat(parts)
    if not len(shifts):
        return Row(job, 0, unit="% false", note="withheld")
    called = shifts[shifts["q"] < 0.05]
    covered = (shifts["debiased_shift"] - shifts["true"]).abs() < 1.96 * shifts["se"]
    note = (
        f"{len(called):,} calls of {(shifts['true'] != 0).sum():,} true shifts; intervals cover "
        f"{covered.mean():.1%} ({covered[shifts['true'] != 0].mean():.0%} of true shifts); "
        f"{sum(bool(model.withheld) for model, _ in fits)} of {len(fits)} withheld"
    )
    return Row(job, 100 * (called["true"] == 0).mean(), target="5", unit="% false", note=note)


def calibration(scratch):
    truth = pd.read_csv(FOLDER / "sim3_truth.csv.gz", index_col="mutation")
    yield _calls_row("sim3", [(fit(read_variants(SIM3), reference=REFERENCE), truth)])
    delta = read_variants(FOLDER / "spike_delta_4libs_scores.csv.gz")
    model = fit(delta[delta["condition"] != "Lib-1"], reference="Lib-2")
    yield Row("Delta libraries 2, 3 and 4", len(model.calls()), target="30", unit="calls")
    scenarios = {
        "noise 0.5": {},
        "noise 0.1": {"noise": 0.1},
        "noise 0.05": {"noise": 0.05},
        "no noise": {"noise": 0},
        "6,000 variants": {"n_variants": 6_000},
        "3,000 variants, noise 0.15": {"n_variants": 3_000, "noise": 0.15},
        "1,500 variants": {"n_variants": 1_500},
        "wildtype latents 0.5 and 2": {"wildtype_latents": (0.5, 2)},
        "wildtype latents 1.5 and −0.5, noise 0.1": {"wildtype_latents": (1.5, -0.5), "noise": 0.1},
        "a third of sites differ": {"n_differences": 27},
        "two replicates": {"n_replicates": 2, "n_variants": 8_000},
        "count loss": {},
        "clipped at −3.5, α 8": {"alpha": 8, "noise": 0.3},
        "scored from counts, α 8": {"alpha": 8},
    }
    for name, options in scenarios.items():
        fits, loss = [], "counts" if name == "count loss" else "huber"
        for seed in range(100, 106):
            scan = simulate_scan(**{"n_sites": 80, "n_variants": 16_000, "seed": seed} | options)
            variants = simulate_counts(scan.variants) if loss == "counts" else scan.variants
            if name.startswith("clipped"):
                variants = variants.assign(func_score=variants["func_score"].clip(lower=-3.5))
            if name.startswith("scored"):
                variants = score(simulate_counts(scan.variants, depth=3000)).variants
            fits.append((fit(variants, reference="reference", loss=loss), scan.truth))
        yield _calls_row(name, fits)


def _single_mutants(seed, n_replicates, depth_spread):
    """One score per mutant and replicate, with noise that differs by mutant as read depth does."""
    shape = {"mean_substitutions": 1, "n_differences": 0, "noise": 0, "n_variants": 8_000}
    variants = simulate_scan(n_sites=80, seed=seed, **shape).variants
    variants = variants.drop_duplicates(["condition", "aa_substitutions"])
    rng = np.random.default_rng(seed)
    noise = 0.15 * rng.lognormal(0, depth_spread, len(variants))
    replicates = [
        variants.assign(
            replicate=number,
            func_score=variants["true_score"] + noise * rng.standard_t(5, len(noise)),
        )
        for number in range(n_replicates)
    ]
    scores = variants.pivot(index="aa_substitutions", columns="condition", values="true_score")
    truth = (scores["homolog"] - scores["reference"]).round(9).to_frame("shift_homolog")
    return fit(pd.concat(replicates), reference="reference"), truth


def single_mutants(scratch):
    for n_replicates, spread in ((2, 0), (2, 0.5), (3, 0.5)):
        fits = [_single_mutants(seed, n_replicates, spread) for seed in range(100, 106)]
        yield _calls_row(f"{n_replicates} replicates, noise spread {spread}", fits)
    delta = read_variants(FOLDER / "spike_delta_4libs_scores.csv.gz")
    delta = delta[~delta["aa_substitutions"].str.contains(" ")]
    for partner in ("Lib-2", "Lib-3", "Lib-4"):
        first = delta["condition"].isin(["Lib-1", partner])
        order = delta["condition"].groupby(first).transform(lambda names: names == names.min())
        model = fit(delta.assign(condition=first, replicate=order), reference=True)
        note = f"of {model.shifts()['q'].count():,} tested, all false by design"
        yield Row(
            f"Delta: Lib-1 and {partner} against the rest",
            len(model.calls()),
            unit="calls",
            note=note,
        )


JOBS = {
    "multidms040": partial(against_multidms, "0.4.0"),
    "multidms120": partial(against_multidms, "1.2.0"),
    "small": small,
    "scaling": scaling,
    "tenth": partial(_sizes, n_sites=60, n_variants=3_500),
    "tenfold": partial(_sizes, n_sites=1_200, n_variants=350_000),
    "other_commands": other_commands,
    "cluster": cluster,
    "accuracy": accuracy,
    "calibration": calibration,
    "single_mutants": single_mutants,
}
