"""The options of a training run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from assaykit.errors import UsageError, check_choice
from assaykit.io.files import PathLike
from assaykit.metadata.embedding import MAX_TOKENS
from assaykit.metadata.encoder import DEFAULT_MODEL
from assaykit.metadata.fitting import feature_set
from assaykit.metadata.formats import column_name, column_names
from assaykit.metadata.grouping import MAX_GROUP_SHARE


@dataclass(frozen=True)
class Plan:
    """Everything that changes the result of training. The reference explains each option."""

    label: str | None = None
    text: Sequence[str] = ()
    group_by: str | None = None
    id: str | None = None
    positive: str | None = None
    decisions: PathLike | None = None
    negatives: Sequence[PathLike] = ()
    drop_rare: bool = False
    preset: str | None = None
    model: str | None = None
    features: str | None = None
    max_tokens: int = MAX_TOKENS
    precision: str = "auto"
    similarity: float = 0.98
    max_group_share: float = MAX_GROUP_SHARE
    split: PathLike | None = None
    strict: bool = False
    weights: str | None = None
    folds: int = 5
    Cs: Sequence[float] | None = None
    self_training: bool = True
    target_precision: float = 0.98

    @property
    def is_classic(self) -> bool:
        return self.preset == "classic"

    def settled(self) -> "Plan":
        """Check the options, and fill in those that the preset decides."""
        check_choice("preset", self.preset or "default", ("default", "classic"))
        check_choice("precision", self.precision, ("auto", "float32", "bfloat16", "float16"))
        weights = self.weights or ("counts" if self.is_classic else "distinct")
        check_choice("weights", weights, ("distinct", "counts"))
        for name in ("similarity", "max_group_share", "target_precision"):
            if not 0 < getattr(self, name) <= 1:
                raise UsageError(
                    f"{name} must be above 0 and at most 1, not {getattr(self, name)}."
                )
        if not all(0 < C < float("inf") for C in self.Cs or ()):
            raise UsageError(f"Every C must be a positive number; got {list(self.Cs or ())}.")
        model = str(self.model or ("pubmedbert" if self.is_classic else DEFAULT_MODEL))
        alone = "embedding" if self.is_classic and model.casefold() != "none" else None
        features = feature_set(model, self.features or alone)
        return replace(
            self,
            label=self.label and column_name(self.label),
            text=column_names(self.text),
            group_by=self.group_by and column_name(self.group_by),
            preset="classic" if self.is_classic else None,
            model="none" if features == "tfidf" else model,
            features=features,
            weights=weights,
            Cs=self.Cs or None,
        )
