"""The autoencoder as a scikit-learn transformer: labelled samples in, latent coordinates out."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from assaykit.compute.backend import torch_device
from assaykit.errors import InputError, require
from assaykit.expression.autoencoder.arrays import finite_values
from assaykit.expression.autoencoder.holdout import hold_out
from assaykit.expression.autoencoder.minibatches import Minibatches
from assaykit.expression.autoencoder.settings import DEFAULT_TOPO_MULTIPLIER, resolve
from assaykit.expression.balancing import TrainingPoints
from assaykit.io.files import PathLike
from assaykit.io.saved import Saved, save_model
from assaykit.notices import warn
from assaykit.stats.axes import principal_axes
from assaykit.validation.labels import per_row

KIND = "topological_autoencoder"
_FEWEST_SAMPLES = 4
_FEWEST_VALIDATION_SAMPLES = 8
# Enough to place the axes, and it spares a copy of a large matrix.
_MOST_SAMPLES_FOR_AXES = 4096
_BLOCK_ROWS = 256


class TopologicalAutoencoder(TransformerMixin, BaseEstimator):
    """Embed samples in a few dimensions that keep their neighbours and distances.

    Training lowers ``L_rec + topo_weight × L_topo``: the mean squared error over genes, plus a
    loss that compares each minibatch's distances in gene space and in latent space. Give it
    values on a log scale. It needs PyTorch.

    Parameters
    ----------
    latent_dim
        The number of latent dimensions.
    loss
        ``neighbors`` (KL divergence between soft neighbourhoods), ``distance`` (squared error of
        normalised distances), ``topoae`` (Moor et al. 2020), ``coast`` (see
        ``coast_divergence``) or ``none``.
    architecture
        ``fast`` starts as PCA and learns a correction from the leading principal coordinates.
        ``full`` passes every gene through layers of 1,024 and 256 units with BatchNorm.
    metric
        ``euclidean``, ``cosine`` or ``pearson``. By default cosine for COAST, or else Euclidean.
    topo_weight
        The fixed weight of ``L_topo``; 1 by default.
    adaptive
        Learn the weights instead (Kendall et al. 2018), by lowering
        ``(exp(-s_r) L_rec + exp(-s_t) L_topo + s_r + s_t) / 2``. By default only for COAST
        without a ``topo_weight``.
    topo_multiplier, eps
        COAST's ``L_topo`` is ``topo_multiplier`` times the Sinkhorn divergence with blur ``eps``.
    relu_output
        Keep the full network's reconstruction at 0 or above.
    hidden
        The encoder's widths, which the decoder mirrors: (256, 128) if fast, (1024, 256) if full.
    n_axes
        How many principal coordinates the fast network sees: 128, or 4 × ``latent_dim`` if more.
    epochs, patience
        At most 50 epochs if fast and 100 if full; fewer after ``patience`` without improvement.
        The best epoch is kept.
    batch_size, learning_rate, weight_decay
        For Adam. The rate peaks at 2e-3 if fast, and is a constant 1e-4 if full.
    validation_fraction
        The share of samples that chooses the epoch: 0.1 if fast, 0.2 if full. With 0, or fewer
        than 8 such samples, all samples train and the last epoch is kept.
    precision
        ``float32`` or ``bfloat16``, for training the full network's two wide layers. ``auto``
        takes bfloat16 where the hardware has it.
    device
        ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
    random_state
        Seeds the weights, the validation samples and the minibatches.

    Attributes
    ----------
    history_
        Per epoch, the training and validation losses; reconstruction is always over all genes.
    best_epoch_
        The epoch that was kept. Epoch 0 of the fast network is PCA.
    network_
        The PyTorch module.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 50))
    >>> model = TopologicalAutoencoder(latent_dim=4, epochs=3).fit(X)
    >>> latent = model.transform(X)
    >>> latent.shape, model.inverse_transform(latent).shape
    ((100, 4), (100, 50))
    """

    components_: NDArray | None

    def __init__(
        self,
        latent_dim: int = 16,
        loss: str = "neighbors",
        *,
        architecture: str = "fast",
        metric: str | None = None,
        topo_weight: float | None = None,
        adaptive: bool | None = None,
        topo_multiplier: float = DEFAULT_TOPO_MULTIPLIER,
        eps: float = 0.1,
        relu_output: bool = False,
        hidden: Sequence[int] | None = None,
        n_axes: int | None = None,
        epochs: int | None = None,
        patience: int = 20,
        batch_size: int = 64,
        learning_rate: float | None = None,
        weight_decay: float = 1e-5,
        validation_fraction: float | None = None,
        precision: str = "auto",
        device: str = "auto",
        random_state: int | None = 0,
    ) -> None:
        self.latent_dim = latent_dim
        self.loss = loss
        self.architecture = architecture
        self.metric = metric
        self.topo_weight = topo_weight
        self.adaptive = adaptive
        self.topo_multiplier = topo_multiplier
        self.eps = eps
        self.relu_output = relu_output
        self.hidden = hidden
        self.n_axes = n_axes
        self.epochs = epochs
        self.patience = patience
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.validation_fraction = validation_fraction
        self.precision = precision
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Train on samples × genes: an array, DataFrame or AnnData.

        ``y`` only keeps the classes in proportion among the validation samples, and ``groups``
        keeps each patient's samples on one side. Neither reaches the network.
        """
        settings = resolve(self.get_params())
        device = torch_device(settings.device)
        from assaykit.expression.autoencoder.training import Inputs, Trainer, build_network

        values, _, genes = finite_values(X)
        if len(values) < _FEWEST_SAMPLES:
            raise InputError(
                f"Training needs {_FEWEST_SAMPLES} samples or more; got {len(values)}."
            )
        if settings.relu_output and values.min() < 0:
            warn(
                f"{(values < 0).mean():.1%} of the values are negative, and a ReLU output cannot "
                "reconstruct them."
            )
        held = hold_out(
            len(values),
            settings.validation_fraction,
            labels=None if y is None else per_row(y, X, "labels"),
            groups=None if groups is None else per_row(groups, X, "groups"),
            seed=settings.random_state,
        )
        if min(held.sum(), (~held).sum()) < _FEWEST_VALIDATION_SAMPLES:
            held[:] = False

        self.settings_, self.n_features_in_ = settings, values.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if genes is not None:
            self.feature_names_in_ = genes.to_numpy(dtype=object)
        if settings.architecture == "fast":
            inputs = Inputs(*self._fit_axes(values, ~held))
        else:
            self.mean_ = values.mean(axis=0, dtype=np.float64, where=~held[:, None])
            self.components_, self.scale_ = None, 1.0
            inputs = Inputs(values, 1.0, np.zeros(len(values)))

        rng = np.random.default_rng(settings.random_state)
        metric = None if settings.loss == "none" else settings.metric

        def minibatches(marked: NDArray) -> Minibatches:
            rows = np.flatnonzero(marked)
            return Minibatches(values, rows, metric=metric, batch_size=settings.batch_size, rng=rng)

        network = build_network(settings, inputs.values.shape[1], self.mean_)
        history, self.best_epoch_ = Trainer(network, inputs, settings, device).run(
            minibatches(~held), minibatches(held) if held.any() else None
        )
        self.network_ = network.eval()
        self.history_ = pd.DataFrame(history).set_index("epoch")
        return self

    def _fit_axes(self, values: NDArray, training: NDArray) -> tuple[NDArray, float, NDArray]:
        """Find the fast network's inputs: principal coordinates over one common scale."""
        settings = self.settings_
        rng = np.random.default_rng(settings.random_state)
        rows = np.sort(rng.permutation(np.flatnonzero(training))[:_MOST_SAMPLES_FOR_AXES])
        axes = principal_axes(values[rows], settings.n_axes, seed=settings.random_state)
        # Data of low rank get axes of zeros, so that the latent space has the size asked for.
        missing = max(settings.latent_dim - len(axes.components), 0)
        self.components_ = np.pad(axes.components, [(0, missing), (0, 0)]).astype(np.float32)
        self.mean_ = axes.mean
        self.scale_ = float(np.sqrt(axes.variance.sum() / len(self.components_))) or 1.0
        coordinates = _by_blocks(self._coordinates, values)
        total = _by_blocks(lambda block: _row_squares(self._centre(block)), values)
        residual = (total - self.scale_**2 * _row_squares(coordinates)).clip(0)
        n_genes = values.shape[1]
        return coordinates, self.scale_**2 * coordinates.shape[1] / n_genes, residual / n_genes

    def _centre(self, values: NDArray) -> NDArray:
        return values - self.mean_.astype(np.float32)

    def _coordinates(self, values: NDArray) -> NDArray:
        if self.components_ is None:
            return values
        return self._centre(values) @ self.components_.T / np.float32(self.scale_)

    def _encode(self, values: NDArray) -> NDArray:
        return self._through(self.network_.encode, self._coordinates(values))

    def _decode(self, latent: NDArray) -> NDArray:
        output = self._through(self.network_.decode, latent)
        if self.components_ is None:
            return output
        return (np.float32(self.scale_) * output) @ self.components_ + self.mean_.astype(np.float32)

    def _through(self, half: Callable[[Any], Any], values: NDArray) -> NDArray:
        import torch

        device = next(self.network_.parameters()).device
        with torch.no_grad():
            return half(torch.tensor(np.ascontiguousarray(values), device=device)).cpu().numpy()

    def _fitted_genes(self, X: Any) -> tuple[NDArray, pd.Index | None]:
        """The values of X in the model's order of genes, and the names of its samples."""
        check_is_fitted(self, "network_")
        values, samples, _ = finite_values(X, getattr(self, "feature_names_in_", None))
        if values.shape[1] != self.n_features_in_:
            raise InputError(
                f"The model was fitted on {self.n_features_in_:,} genes, and these samples have "
                f"{values.shape[1]:,}. Samples belong in rows."
            )
        return values, samples

    def transform(self, X: Any) -> Any:
        """Latent coordinates: a DataFrame for a DataFrame or AnnData, whose genes go by name."""
        values, samples = self._fitted_genes(X)
        latent = _by_blocks(self._encode, values)
        if samples is None:
            return latent
        return pd.DataFrame(latent, index=samples, columns=self.get_feature_names_out())

    def inverse_transform(self, latent: Any) -> Any:
        """Reconstruct samples × genes from the latent coordinates of real samples."""
        check_is_fitted(self, "network_")
        if isinstance(latent, TrainingPoints):
            raise InputError(
                "Oversampled points cannot be decoded: a point between two samples need not be a "
                "possible sample. Use them only to train a classifier."
            )
        points, samples, _ = finite_values(latent)
        if points.shape[1] != self.settings_.latent_dim:
            raise InputError(
                f"The model has {self.settings_.latent_dim} latent dimensions, "
                f"not {points.shape[1]}."
            )
        values = _by_blocks(self._decode, points)
        if samples is None:
            return values
        return pd.DataFrame(values, index=samples, columns=getattr(self, "feature_names_in_", None))

    def reconstruction_error(self, X: Any) -> NDArray[np.float64]:
        """Each sample's mean squared error over all genes."""
        values, _ = self._fitted_genes(X)
        errors = _by_blocks(lambda x: _row_squares(self._decode(self._encode(x)) - x), values)
        return errors / values.shape[1]

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """``latent_1``, ``latent_2`` and so on."""
        check_is_fitted(self, "network_")
        return np.array([f"latent_{i + 1}" for i in range(self.settings_.latent_dim)], dtype=object)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which ``assaykit.load`` reads back onto the CPU."""
        check_is_fitted(self, "network_")
        state = self.network_.state_dict()
        arrays = {f"network.{name}": value.cpu().numpy() for name, value in state.items()}
        arrays["mean"] = self.mean_
        if self.components_ is not None:
            arrays["components"] = self.components_
        settings = {
            "parameters": asdict(self.settings_),
            "genes": getattr(self, "feature_names_in_", None),
            "scale": self.scale_,
            "best_epoch": self.best_epoch_,
            "history": self.history_.reset_index().to_dict("list"),
        }
        save_model(path, KIND, arrays=arrays, settings=settings)

    @classmethod
    def from_saved(cls, saved: Saved) -> Self:
        """Rebuild what :meth:`save` wrote."""
        torch = require("torch", "torch")
        from assaykit.expression.autoencoder.training import build_network

        model = cls(**saved.settings["parameters"])
        model.settings_ = resolve(model.get_params())
        model.mean_, model.components_ = saved.arrays["mean"], saved.arrays.get("components")
        model.scale_, model.best_epoch_ = saved.settings["scale"], saved.settings["best_epoch"]
        model.history_ = pd.DataFrame(saved.settings["history"]).set_index("epoch")
        model.n_features_in_ = len(model.mean_)
        if saved.settings["genes"] is not None:
            model.feature_names_in_ = np.array(saved.settings["genes"], dtype=object)
        n_inputs = len(model.mean_ if model.components_ is None else model.components_)
        network = build_network(model.settings_, n_inputs, model.mean_)
        state = {}
        for name, untrained in network.state_dict().items():
            state[name] = torch.tensor(saved.arrays[f"network.{name}"].reshape(untrained.shape))
        network.load_state_dict(state)
        model.network_ = network.eval()
        return model


def _row_squares(block: NDArray) -> NDArray[np.float64]:
    return np.square(block).sum(axis=1, dtype=np.float64)


def _by_blocks(function: Callable[[NDArray], NDArray], values: NDArray) -> NDArray:
    starts = range(0, len(values), _BLOCK_ROWS)
    return np.concatenate([function(values[start : start + _BLOCK_ROWS]) for start in starts])
