"""The autoencoder's options, checked once, with the defaults that depend on other options."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from assaykit.errors import UsageError, check_choice
from assaykit.notices import warn

LOSSES = ("neighbors", "distance", "topoae", "coast", "none")
METRICS = ("euclidean", "cosine", "pearson")
PRECISIONS = ("auto", "float32", "bfloat16")
DEFAULT_TOPO_MULTIPLIER = 1000.0

_DEFAULTS: dict[str, dict[str, Any]] = {
    "fast": {"hidden": (256, 128), "epochs": 50, "learning_rate": 2e-3, "validation_fraction": 0.1},
    "full": {
        "hidden": (1024, 256),
        "epochs": 100,
        "learning_rate": 1e-4,
        "validation_fraction": 0.2,
    },
}
ARCHITECTURES = tuple(_DEFAULTS)


@dataclass(frozen=True)
class Settings:
    """The parameters of ``TopologicalAutoencoder``, none of them left as None."""

    latent_dim: int
    loss: str
    architecture: str
    metric: str
    topo_weight: float
    adaptive: bool
    topo_multiplier: float
    eps: float
    relu_output: bool
    hidden: tuple[int, ...]
    n_axes: int
    epochs: int
    patience: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    validation_fraction: float
    precision: str
    device: str
    random_state: int


def resolve(parameters: dict[str, Any]) -> Settings:
    """Fill in the defaults and refuse what cannot be trained."""
    check_choice("architecture", parameters["architecture"], ARCHITECTURES)
    check_choice("loss", parameters["loss"], LOSSES)
    _check_count("latent_dim", parameters["latent_dim"], 1)
    is_coast = parameters["loss"] == "coast"
    defaults = {
        **_DEFAULTS[parameters["architecture"]],
        "metric": "cosine" if is_coast else "euclidean",
        "adaptive": is_coast and parameters["topo_weight"] is None,
        "topo_weight": 1.0,
        "n_axes": max(128, 4 * parameters["latent_dim"]),
        "random_state": 0,
    }
    unset = {name: value for name, value in defaults.items() if parameters[name] is None}
    settings = Settings(**{**parameters, **unset})
    is_plain = settings.loss == "none"
    settings = replace(
        settings, hidden=tuple(settings.hidden), adaptive=settings.adaptive and not is_plain
    )
    _check_ranges(settings)
    _check_combinations(settings)
    return settings


def _check_count(name: str, value: object, lowest: int) -> None:
    if not isinstance(value, Integral) or int(value) < lowest:
        raise UsageError(f"{name} must be a whole number of at least {lowest}, not {value!r}.")


def _check_ranges(settings: Settings) -> None:
    check_choice("metric", settings.metric, METRICS)
    check_choice("precision", settings.precision, PRECISIONS)
    lowest = {
        "n_axes": settings.latent_dim,
        "epochs": 1,
        "patience": 1,
        "batch_size": 8,
        "random_state": 0,
    }
    for name, bound in lowest.items():
        _check_count(name, getattr(settings, name), bound)
    for width in settings.hidden:
        _check_count("each hidden width", width, 1)
    for name in ("eps", "learning_rate", "topo_multiplier", "topo_weight", "weight_decay"):
        value = getattr(settings, name)
        may_be_zero = name in ("topo_weight", "weight_decay")
        is_number = isinstance(value, Real) and math.isfinite(value)
        if not is_number or float(value) < 0 or (value == 0 and not may_be_zero):
            bound_in_words = "0 or more" if may_be_zero else "above 0"
            raise UsageError(f"{name} must be a number {bound_in_words}, not {value!r}.")
    if not 0 <= settings.validation_fraction <= 0.5:
        raise UsageError(
            f"validation_fraction must be from 0 to 0.5, not {settings.validation_fraction!r}."
        )


def _check_combinations(settings: Settings) -> None:
    if settings.adaptive and settings.topo_weight != 1:
        warn(f"topo_weight {settings.topo_weight:g} is ignored, as adaptive weights are learned.")
    if settings.relu_output and settings.architecture != "full":
        raise UsageError("relu_output belongs to the full-width network; set architecture 'full'.")
    # With fewer dimensions, every latent distance is either 0 or 2.
    fewest = {"euclidean": 1, "cosine": 2, "pearson": 3}[settings.metric]
    if settings.loss != "none" and settings.latent_dim < fewest:
        raise UsageError(
            f"The {settings.metric} distance cannot tell samples apart with latent_dim "
            f"{settings.latent_dim}; use at least {fewest} dimensions, or the euclidean distance."
        )
