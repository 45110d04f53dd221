"""The curve that the data alone would choose, and the uncertainty that it puts into every shift.

A taller curve needs smaller effects for nearly the same predictions, so the penalties stretch it.
That shrinks all effects together, which no correction of one effect at a time can see.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from assaykit.epistasis.problem import Parameters, Problem, Settings
from assaykit.epistasis.solver import move_curve

# Effects that the data hardly show cannot follow the curve in a straight line, so some ridge stays.
RIDGE_KEPT = 0.25
LARGEST_STEP = 0.6
DIFFERENCE = 1e-6
TOLERANCE, MAX_STEPS = 1e-4, 100


def _curve_columns(problem: Problem, settings: Settings, point: Parameters) -> sparse.csr_array:
    """Each prediction's slope in the wildtype latents, log alpha and offsets; 0 in fixed ones."""
    condition, n = problem.design.condition, len(point.alpha)
    change = point.latent(problem.design) - point.wildtype_latent[condition]
    unbounded = replace(settings, alpha_bound=None)

    def predictions(which: slice) -> np.ndarray:
        step = np.zeros(2 * n + 1)
        step[which] = DIFFERENCE
        at = move_curve(unbounded, point, step)
        latent = change + at.wildtype_latent[condition]
        return at.score(latent, condition, link=settings.link, floor=settings.floor)

    here = predictions(slice(0))
    slopes, columns = [predictions(slice(n)) - here], [condition]
    if settings.alpha_bound is not None:
        slopes.append(predictions(slice(n, n + 1)) - here)
        columns.append(np.full_like(condition, n))
    if settings.offsets != "fixed":
        slopes.append(predictions(slice(n + 1, None)) - here)
        columns.append(n + 1 + condition * (settings.offsets == "free"))
    entries = np.column_stack(slopes).ravel() / DIFFERENCE, np.column_stack(columns).ravel()
    starts = np.arange(len(here) + 1) * len(slopes)
    return sparse.csr_array((*entries, starts), shape=(len(here), 2 * n + 1))


def _solve(slopes: sparse.csr_array, prior: np.ndarray, right: np.ndarray) -> np.ndarray:
    """x with (slopes' slopes + diag(prior)) x = right, by conjugate gradients."""
    from scipy.sparse.linalg import LinearOperator, cg

    scale = (np.bincount(slopes.indices, slopes.data**2, len(prior)) + prior) ** -0.5
    across = slopes.T

    def product(x: np.ndarray) -> np.ndarray:
        return scale * (across @ (slopes @ (scale * x)) + prior * scale * x)

    system = LinearOperator((len(prior), len(prior)), product, dtype=float)
    return scale * cg(system, scale * right, rtol=TOLERANCE, maxiter=MAX_STEPS)[0]


def debias_curve(
    problem: Problem,
    settings: Settings,
    point: Parameters,
    *,
    pull: np.ndarray,
    stiffness: np.ndarray,
    slope: np.ndarray,
) -> tuple[Parameters, float]:
    """One Newton step on the curve without the penalties, with the effects following it.

    ``pull`` and ``stiffness`` are each variant's derivatives of the loss in its prediction, and
    ``slope`` the prediction's in its latent. Zero shifts stay zero. Returns the new point, and
    the relative standard error that alpha leaves in the size of every shift.
    """
    shifts, design, size = point.shifts, problem.design.matrix, point.effects.size
    cells = np.arange(size).reshape(shifts.shape)
    parameter = np.where(shifts != 0, cells, cells[:, :1])
    root = np.sqrt(problem.weight * stiffness)
    entries = design.data * np.repeat(root * slope, np.diff(design.indptr))
    columns = parameter.ravel()[design.indices].astype(np.int32)
    of_effects = sparse.csr_array((entries, columns, design.indptr), design.shape)
    of_curve = _curve_columns(problem, settings, point)
    of_curve.data *= np.repeat(root, np.diff(of_curve.indptr))
    both = sparse.hstack([of_effects, of_curve], format="csr")
    ridges = np.tile(2 * RIDGE_KEPT * settings.ridges(shifts.shape[1]), len(shifts))
    prior = np.bincount(parameter.ravel(), ridges, both.shape[1]) + 1e-12
    residual = np.divide(problem.weight * pull, root, np.zeros(len(root)), where=root > 0)

    wanted = -_solve(both, prior, both.T @ residual)[size:]
    step = wanted / max(np.abs(wanted).max() / LARGEST_STEP, 1)
    following = _solve(of_effects, prior[:size], of_effects.T @ (of_curve @ step))
    moved = replace(point, effects=point.effects - following[parameter])
    moved = move_curve(replace(settings, alpha_bound=None), moved, step)
    if settings.alpha_bound is None or not shifts.any():
        return moved, 0.0

    log_alpha = size + shifts.shape[1]
    response = _solve(both, prior, np.arange(len(prior)) == log_alpha)
    error = np.linalg.norm(residual * (both @ response))
    stretch = (response[parameter] - response[parameter[:, :1]]) / response[log_alpha]
    return moved, float(error * abs((stretch * shifts).sum()) / (shifts**2).sum())
