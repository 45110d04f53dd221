"""Turn the parameters of a multidms 0.4.0 fit into the current form, and check the result."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.epistasis.encoding import Design, Wildtypes, wildtypes_of
from assaykit.epistasis.model import Model
from assaykit.epistasis.parameter_files import (
    encoding_of_names,
    model_at,
    read_parameters,
    write_parameters,
)
from assaykit.epistasis.problem import Parameters, Settings, apply_link, huber
from assaykit.epistasis.scan import prepare
from assaykit.epistasis.tables import pearson
from assaykit.epistasis.variant_table import ByCondition, per_condition
from assaykit.errors import InputError, UsageError, listing, suggestion
from assaykit.io.columns import find_column, labels, numbers, optional_column, place, source_of
from assaykit.io.files import PathLike
from assaykit.io.tables import read_table

EXACT = 1e-12


@dataclass(frozen=True)
class Conversion:
    """A converted model, and the evidence that it is the same model.

    ``conditions`` gives D_d and β0 and, if there were variants, the Huber loss in both forms,
    their gap and Pearson's r. ``variants`` has both forms' predictions, and ``example`` works
    through one of them.
    """

    model: Model
    theta_bias: float
    conditions: pd.DataFrame
    variants: pd.DataFrame
    example: pd.DataFrame

    def save(self, folder: PathLike) -> float:
        """Write the three ``main_params_*.csv`` files, read them back, and return the largest
        difference in any parameter or prediction."""
        raw_offsets = self.conditions["D_d_raw_bias"].to_numpy()
        write_parameters(self.model, Path(folder), raw_offsets=raw_offsets)
        again = read_parameters(folder)
        before, after = (vars(one.replicates["1"].parameters) for one in (self.model, again))
        gaps = [np.abs(before[name] - after[name]).max() for name in before]
        gaps.append((again.conditions["beta0"] - self.conditions["beta0"]).abs().max())
        if len(self.variants):
            gaps.append(
                np.abs(again.predict(self.variants) - self.variants["predicted_score"]).max()
            )
        if not np.max(gaps) <= EXACT:
            raise RuntimeError(f"The files in {folder} differ from the model by {np.max(gaps):g}.")
        if before["offset"].any():
            notices.warn(
                "multidms has no offset in its current form: if it reads these files, its "
                f"predictions lose D_d (up to {np.abs(raw_offsets).max():.3g}). assaykit keeps it."
            )
        return float(np.max(gaps))


def _one_fit(table: pd.DataFrame, dataset: str | None, lasso: float | None) -> pd.DataFrame:
    """The rows, or the prefixed columns, of the chosen fit."""
    source = source_of(table)

    def pick(flag: str, wanted: object, present: list) -> object:
        if wanted is None and len(present) > 1:
            raise UsageError(f"{source} holds several fits; give --{flag}: {listing(present, 12)}.")
        if wanted is not None and wanted not in present:
            raise UsageError(
                f"{source} has no fit with {flag} {wanted!r}; {suggestion('', present)}"
            )
        return present[0] if wanted is None else wanted

    prefixes = [str(name)[:-5] for name in table.columns if str(name).lower().endswith("_beta")]
    if optional_column(table, "dataset_name"):
        names = labels(table, "dataset_name")
        table = table[names == pick("dataset", dataset, sorted(set(names)))]
    elif prefixes and not optional_column(table, "beta"):
        prefix = f"{pick('dataset', dataset, prefixes)}_"
        table = table.rename(columns=lambda name: str(name).removeprefix(prefix))
    elif dataset is not None:
        raise UsageError(f"{source} holds one data set; leave --dataset out.")
    if optional_column(table, "scale_coeff_lasso_shift"):
        weights = np.array([float(f"{w:.6g}") for w in numbers(table, "scale_coeff_lasso_shift")])
        wanted = None if lasso is None else float(f"{lasso:.6g}")
        table = table[weights == pick("lasso", wanted, np.unique(weights).tolist())]
    elif lasso is not None:
        raise UsageError(f"{source} holds one lasso weight; leave --lasso out.")
    return table


def _effects(table: pd.DataFrame, reference: str | None) -> tuple[list[str], np.ndarray]:
    """The conditions, reference first, and β_d = β + Δ_d by row of the table."""

    def by_condition(prefix: str) -> dict[str, str]:
        names = [str(name) for name in table.columns if str(name).lower().startswith(prefix)]
        return {name[len(prefix) :]: name for name in names}

    shifts, absolute = by_condition("shift_"), by_condition("beta_")
    unshifted = [name for name in by_condition("times_seen_") | absolute if name not in shifts]
    if reference is None and len(unshifted) != 1:
        raise UsageError(f"{source_of(table)} does not name its reference; give --reference.")
    reference = reference or unshifted[0]
    if unshifted and reference not in unshifted:
        raise UsageError(
            f"{reference!r} is not the fit's reference; {suggestion(reference, unshifted)}"
        )
    if absolute and not optional_column(table, "beta"):
        conditions = [reference, *(name for name in absolute if name != reference)]
        columns = [numbers(table, absolute[name], allow_missing=True) for name in conditions]
        return conditions, np.column_stack(columns)
    beta = numbers(table, "beta", allow_missing=True)
    change = {name: numbers(table, column, allow_missing=True) for name, column in shifts.items()}
    if np.nan_to_num(change.pop(reference, 0)).any():
        raise UsageError(
            f"{reference!r} has shifts in {source_of(table)}, so is not its reference."
        )
    # A missing shift is one that the data could not show; the fit had it at 0.
    return [reference, *change], np.column_stack(
        [beta, *(beta + np.nan_to_num(c) for c in change.values())]
    )


def convert(
    mutations: PathLike | pd.DataFrame,
    *,
    theta_scale: float,
    theta_bias: float,
    phi_wt: ByCondition | None = None,
    beta0: ByCondition | None = None,
    reference: str | None = None,
    dataset: str | None = None,
    lasso: float | None = None,
    variants: pd.DataFrame | None = None,
    wildtypes: Wildtypes | None = None,
    calibrate: bool = False,
) -> Conversion:
    """Convert θ_scale·σ(φ) + θ_bias (multidms 0.4.0) to α(σ(φ) − σ(φ_wt)) + D_d.

    The map is β_d = β + Δ_d, β0_d = φ_wt − x_wt·β_d, α = θ_scale and
    D_d = θ_bias + θ_scale·σ(φ_wt). It is exact.

    Parameters
    ----------
    mutations, dataset, lasso
        multidms's mutation table, and which of its fits to take if it holds several.
    phi_wt, beta0
        Either the wildtypes' latents or the intercepts β0 + α_d: one number, or one by condition.
    variants
        Scored variants, on which the two forms are compared. They also show the wildtypes.
    wildtypes
        Needed for β0 if there are several conditions and no variants.
    calibrate
        Replace θ_bias with the value that makes D_d = 0, as multidms's current form assumes.

    Examples
    --------
    >>> table = pd.DataFrame({"mutation": ["A1C"], "beta": [-1.0]})
    >>> done = convert(table, reference="BA1", theta_scale=7.4, theta_bias=-3.4, phi_wt=-0.4)
    >>> done.conditions["D_d"].round(9).tolist()
    [-0.430288685]
    """
    if (phi_wt is None) == (beta0 is None):
        raise UsageError("Give either the wildtypes' latent, --phi-wt, or the intercepts, --beta0.")
    if not (0 < theta_scale < np.inf and np.isfinite(theta_bias)):
        raise UsageError("theta_scale must be above 0, and both it and theta_bias finite.")
    if isinstance(mutations, pd.DataFrame):
        table = mutations.reset_index() if mutations.index.name == "mutation" else mutations
    else:
        table = read_table(mutations, expect=["mutation", "beta"])
    table = _one_fit(table, dataset, lasso)
    conditions, effects = _effects(table, reference)
    known = np.isfinite(effects).all(axis=1)
    if not known.any():
        raise InputError(f"{source_of(table)} has no mutation with an effect in this fit.")
    notices.dropped("mutations without an effect in this fit", (~known).sum())
    table, effects, scored = table[known], effects[known], pd.DataFrame()
    letters = dict(wildtypes or {})
    if variants is not None:
        scored, shown = _scored_variants(variants, conditions)
        letters = shown | letters
    if missing := [name for name in conditions[1:] if not wildtypes_of(letters, [name])]:
        raise UsageError(
            f"β0 depends on the wildtypes of {listing(missing)}. Give them with --wildtypes, or "
            "give those conditions' variants."
        )
    names = table[find_column(table, "mutation")]
    encoding, number = encoding_of_names(
        names, conditions, lambda row: place(table, row), wildtypes=letters
    )
    if len(twice := np.flatnonzero(pd.Index(number).duplicated())):
        raise InputError(
            f"{place(table, twice[0])} repeats {names.iloc[twice[0]]}. Keep one fit's rows."
        )
    effects = effects[np.argsort(number)]
    differences = (encoding.wildtypes >= 0) & (encoding.wildtypes != encoding.origin)
    if unlisted := differences.sum() - encoding.bundles.sum():
        notices.warn(
            f"The table has no effect for {unlisted} of the differences between wildtypes. β0 "
            "leaves those out, as multidms does for sites that it dropped."
        )
    if phi_wt is not None:
        latent = per_condition("phi_wt", phi_wt, conditions)
    elif beta0 is not None:
        latent = per_condition("beta0", beta0, conditions) + (effects * encoding.bundles).sum(
            axis=0
        )
    heights, zeros = theta_scale * apply_link("sigmoid", latent), np.zeros(len(conditions))
    raw_offsets, bias = theta_bias + heights, -heights[0] if calibrate else theta_bias
    if calibrate and np.ptp(heights) > EXACT:
        notices.warn(
            "The wildtypes' latents differ, so no one θ_bias makes every D_d zero. It is "
            "calibrated on the reference, and the other conditions' predictions "
            "change by their D_d."
        )
    point = Parameters(
        effects, latent, zeros + theta_scale, zeros if calibrate else raw_offsets, zeros
    )
    model = model_at(encoding, point, Settings())
    summary = model.conditions[["condition", "wildtype_differences", "beta0"]].assign(
        phi_wt=latent, D_d=bias + heights, D_d_raw_bias=raw_offsets
    )
    conversion = Conversion(model, float(bias), summary, scored, pd.DataFrame())
    return _compared(conversion) if len(scored) else conversion


def _scored_variants(
    variants: pd.DataFrame, conditions: list[str]
) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """Distinct variants with their mean scores, and the wildtype letters that they show."""
    if "condition" not in variants or (
        len(conditions) == 1 and variants["condition"].nunique() == 1
    ):
        variants = variants.assign(condition=conditions[0])
    for name in set(variants["condition"].astype(str)).difference(conditions):
        raise InputError(f"The fit has no condition {name!r}; {suggestion(name, conditions)}")
    pooled = variants.drop(columns=["replicate", "weight"], errors="ignore")
    scan = prepare(pooled, reference=str(variants["condition"].iloc[0]))
    letters = scan.encoding.site_table().set_axis(scan.encoding.conditions, axis=1)
    table = scan.table[["condition", "aa_substitutions", "func_score"]].astype({"condition": str})
    return table, {name: letters[name] for name in letters}


def _old_latent(model: Model, design: Design) -> np.ndarray:
    """φ as multidms 0.4.0 has it: β0_d + x·β_d, where x holds the bundle as well."""
    effects, bundles = model.replicates["1"].parameters.effects, model.encoding.bundles
    latent = model.conditions["beta0"].to_numpy()[design.condition]
    padded = np.vstack([effects, np.zeros(effects.shape[1])])
    latent = latent + np.bincount(
        design.row, padded[design.gained, design.condition[design.row]], len(design)
    )
    for mutation, condition in np.argwhere(bundles):
        carried = design.condition == condition
        carried[design.row[design.lost == mutation]] = False
        latent[carried] += effects[mutation, condition]
    return latent


def _compared(conversion: Conversion) -> Conversion:
    model, replicate = conversion.model, conversion.model.replicates["1"]
    design = model.encode(conversion.variants)
    rows = np.flatnonzero(design.explained_by(replicate.linked))
    notices.dropped("variants with a mutation that the fit lacks", len(design) - len(rows))
    design = design.take(rows)
    if not design.sizes.any():
        raise InputError("No variant consists of the fit's mutations. Check the site numbering.")
    latent = replicate.latent(design)
    variants = conversion.variants.iloc[rows].assign(
        latent=latent,
        predicted_score=model.curve(replicate, latent, design.condition),
        predicted_score_040=model.alpha * apply_link("sigmoid", _old_latent(model, design))
        + conversion.theta_bias,
    )
    checks = []
    for number, (name, offset) in enumerate(
        zip(model.encoding.conditions, replicate.parameters.offset, strict=True)
    ):
        if len(own := variants[design.condition == number]):
            observed, new, old = (
                own[["func_score", "predicted_score", "predicted_score_040"]].to_numpy().T
            )
            losses = [huber(p - observed, 1.0).mean() for p in (old, new, new - offset)]
            checks.append(
                [
                    name,
                    len(own),
                    *losses[:2],
                    abs(losses[0] - losses[1]),
                    losses[2],
                    pearson(new, observed),
                ]
            )
    columns = ["variants", "huber_040", "huber_current", "gap", "huber_without_offset", "pearson_r"]
    conditions = conversion.conditions.merge(
        pd.DataFrame(checks, columns=["condition", *columns]), how="left"
    )
    conversion = replace(
        conversion, conditions=conditions, variants=variants.reset_index(drop=True)
    )
    return replace(conversion, example=_worked_example(conversion, design))


def _worked_example(conversion: Conversion, design: Design) -> pd.DataFrame:
    """One variant, by preference a homolog's double mutant, from parameters to both scores."""
    model, point = conversion.model, conversion.model.replicates["1"].parameters
    row = int(np.argmax(4 * (design.sizes > 0) + 2 * (design.sizes == 2) + (design.condition > 0)))
    variant, condition = conversion.variants.iloc[row], design.condition[row]
    intercept, wildtype = model.conditions["beta0"][condition], point.wildtype_latent[condition]
    steps = {
        f"Observed score of {variant['aa_substitutions']} in {variant['condition']}": variant[
            "func_score"
        ],
        "β0_d": intercept,
        "x_wt·β_d, the wildtype's differences from the reference": wildtype - intercept,
        "φ_wt = β0_d + x_wt·β_d": wildtype,
    }
    for mutations, sign, verb in ((design.gained, 1, "gains"), (design.lost, -1, "loses")):
        for mutation in mutations[(design.row == row) & (mutations < design.n_mutations)]:
            beta, shift = point.effects[mutation, 0], point.shifts[mutation, condition]
            step = f"It {verb} {model.mutations.index[mutation]}: β = {beta:.4f}, Δ = {shift:.4f}"
            steps[step] = sign * point.effects[mutation, condition]
    steps |= {
        "φ": variant["latent"],
        "0.4.0: θ_scale·σ(φ) + θ_bias": variant["predicted_score_040"],
        "α(σ(φ) − σ(φ_wt))": variant["predicted_score"] - point.offset[condition],
        "Offset": point.offset[condition],
        "Current form: their sum": variant["predicted_score"],
    }
    return pd.DataFrame({"step": list(steps), "value": list(steps.values())})
