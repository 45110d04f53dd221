"""Which errors a scan's shifts can be given, by replicate and combined, or why none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.epistasis.problem import Parameters, Settings
from assaykit.epistasis.selection import parameter_share
from assaykit.epistasis.single_mutants import replicated_shifts
from assaykit.epistasis.study import Study
from assaykit.epistasis.uncertainty import Estimates, Inference, combine, infer

LARGEST_SHARE = 0.35
FEWEST_RESIDUALS = 100
# Noise, as a share of the scores' range, below which calls fail.
SILENT = 0.01


@dataclass(frozen=True)
class ShiftErrors:
    """Debiased shifts in the reported units. ``withheld`` says why there are none."""

    combined: Estimates | None = None
    by_replicate: Mapping[int, Estimates] = field(default_factory=dict)
    withheld: str | None = None


def shift_errors(study: Study, settings: Settings, points: Sequence[Parameters]) -> ShiftErrors:
    """Estimate the errors at each replicate's fit, and warn of any that are withheld."""
    if len(study.scan.encoding.conditions) == 1:
        return ShiftErrors()
    if study.scan.design.sizes.max() == 1:
        return _of_single_mutants(study)
    found = [_inference(study, settings, number, point) for number, point in enumerate(points)]
    inferences = {number: one for number, one in enumerate(found) if not isinstance(one, str)}
    for name, reason in zip(study.scan.replicates, found, strict=True):
        if isinstance(reason, str):
            _warn(reason, f" in replicate {name!r}" if len(found) > 1 else "")
    if not inferences:
        return ShiftErrors(withheld=str(found[0]))
    shifts = {number: one.shifts.times(study.effect_unit) for number, one in inferences.items()}
    return ShiftErrors(_combined(study, list(shifts.values()), inferences), shifts)


def _warn(reason: str, whose: str = "") -> None:
    notices.warn(f"Shifts{whose} have no errors or q-values, and none is called: {reason}.")


def _of_single_mutants(study: Study) -> ShiftErrors:
    shifts, repeats, noise = replicated_shifts(study)
    if repeats < FEWEST_RESIDUALS:
        reason = (
            f"single mutants tell noise from shifts only if at least {FEWEST_RESIDUALS} in each "
            "condition were measured in several replicates"
        )
    elif noise < SILENT * study.score_range * study.unit:
        reason = "the replicates' scores are nearly identical, so they do not show the noise"
    else:
        return ShiftErrors(shifts)
    _warn(reason)
    return ShiftErrors(withheld=reason)


def _inference(study: Study, settings: Settings, number: int, point: Parameters) -> Inference | str:
    """One replicate's debiased shifts, or the reason why its errors could not be trusted."""
    problem = study.problems[number]
    share = parameter_share(problem, point)
    if share > LARGEST_SHARE or len(problem.design) * (1 - share) < FEWEST_RESIDUALS:
        return (
            f"{len(problem.design):,} variants are too few: the fit has {share:.2f} parameters per "
            f"variant, and errors are calibrated only up to {LARGEST_SHARE}, with at least "
            f"{FEWEST_RESIDUALS} variants to spare"
        )
    inference = infer(problem, settings, point, encoding=study.scan.encoding)
    noise = inference.noise / study.score_range
    if problem.exposure is None and noise < SILENT:
        return (
            f"the scores are nearly noiseless (residuals are {noise:.2%} of their range), so the "
            "penalties' bias would pass for shifts"
        )
    return inference


def _error_correlation(study: Study, inferences: Mapping[int, Inference]) -> np.ndarray:
    """How far replicates share their errors, as two selections of one library do."""
    pushes = []
    for number, inference in inferences.items():
        design = study.problems[number].design
        key = design.fingerprints() + design.condition.astype(np.uint64)
        pushes.append(pd.Series(inference.influence / np.linalg.norm(inference.influence), key))
    correlation = np.eye(len(pushes))
    for first, second in combinations(range(len(pushes)), 2):
        shared = pushes[first].reindex(pushes[second].index).to_numpy() * pushes[second].to_numpy()
        correlation[first, second] = correlation[second, first] = max(np.nansum(shared), 0)
    return correlation


def _combined(
    study: Study, shifts: Sequence[Estimates], inferences: Mapping[int, Inference]
) -> Estimates:
    """All replicates' shifts, with errors widened if replicates disagree by more than them."""
    if len(shifts) == 1:
        return shifts[0]
    scatter = [
        Estimates(a.value - b.value, a.variance + b.variance, a.fourth_cumulant).excess_scatter()
        for a, b in combinations(shifts, 2)
    ]
    return combine(shifts, _error_correlation(study, inferences)).widened(np.mean(scatter, axis=0))
