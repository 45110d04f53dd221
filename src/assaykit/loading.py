"""Load any saved model: the container names a kind, and the kind names a class."""

import importlib
from typing import Any

from assaykit.errors import InputError
from assaykit.io.files import PathLike
from assaykit.io.saved import read_model

_CLASSES = {
    "combat": ("expression", "ComBat"),
    "topological_autoencoder": ("expression", "TopologicalAutoencoder"),
    "epistasis": ("epistasis", "Model"),
    "text_classifier": ("metadata", "TextClassifier"),
}


def load(path: PathLike) -> Any:
    """Load a model that was written with ``.save(path)``, or by a command. No code is run."""
    saved = read_model(path)
    if saved.kind not in _CLASSES:
        raise InputError(
            f"{path} holds an unknown kind of model, {saved.kind!r}. Upgrade assaykit."
        )
    package, name = _CLASSES[saved.kind]
    return getattr(importlib.import_module(f"assaykit.{package}"), name).from_saved(saved)
