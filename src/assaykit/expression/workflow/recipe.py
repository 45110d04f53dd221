"""The choices of method in ``embed`` and ``run``, and the presets that make several at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from assaykit.compute.backend import torch_device
from assaykit.errors import UsageError, check_choice, suggestion
from assaykit.expression.autoencoder.estimator import TopologicalAutoencoder
from assaykit.expression.autoencoder.settings import Settings, resolve
from assaykit.validation.projections import check_view, project

BALANCES = ("weights", "smote", "none")
VIEWS = ("pca", "umap", "tsne")
CLASSIC_VIEW_SEED = 42

_PRESETS: dict[str, dict[str, Any]] = {
    "default": {"autoencoder": {}, "balance": "weights", "view": "pca"},
    "classic": {
        "autoencoder": {"architecture": "full", "loss": "coast", "patience": 100},
        "balance": "smote",
        "view": "umap",
    },
}


@dataclass(frozen=True)
class Recipe:
    """How to embed, balance and draw."""

    preset: str
    network: Settings
    balance: str
    view: str

    @classmethod
    def choose(
        cls,
        preset: str | None,
        autoencoder: Mapping[str, Any] | None,
        *,
        balance: str | None,
        view: str | None,
        seed: int,
    ) -> "Recipe":
        """Whatever is not None overrides the preset. What cannot run is refused before any work."""
        check_choice("preset", preset := preset or "default", _PRESETS)
        base, defaults = _PRESETS[preset], TopologicalAutoencoder(random_state=seed).get_params()
        given = {name: value for name, value in (autoencoder or {}).items() if value is not None}
        for name in given.keys() - defaults.keys():
            raise UsageError(
                f"The autoencoder has no option {name!r}; {suggestion(name, defaults)}"
            )
        network = resolve(defaults | base["autoencoder"] | given)
        check_choice("balance", balance := balance or base["balance"], BALANCES)
        check_choice("view", view := view or base["view"], VIEWS)
        torch_device(network.device)
        check_view(view)
        return cls(preset, network, balance, view)

    def project(self, latent: Any) -> Any:
        """Two coordinates for each real sample."""
        seed = self.network.random_state + CLASSIC_VIEW_SEED * (self.preset == "classic")
        # UMAP's own defaults are 15 neighbours and a minimum distance of 0.1.
        return project(latent, self.view, seed=seed % 2**32)
