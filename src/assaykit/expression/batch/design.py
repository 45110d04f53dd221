"""Which batch, cohort and covariates each sample has, as the numbers that ComBat works on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit.errors import InputError, listing
from assaykit.stats.design import Encoding, as_text, check_rank, require_filled

# The name of the only cohort when batches are not corrected within cohorts.
WHOLE_STUDY = ""


@dataclass(frozen=True)
class Annotations:
    """Each sample's batch and cohort as text, and its covariates; all with the same index."""

    batch: pd.Series
    cohort: pd.Series
    covariates: pd.DataFrame

    @classmethod
    def checked(
        cls,
        batch: pd.Series,
        covariates: pd.DataFrame | None = None,
        within: pd.Series | None = None,
    ) -> "Annotations":
        batch = as_text(batch)
        require_filled(batch, "The batch")
        cohort = pd.Series(WHOLE_STUDY, batch.index) if within is None else as_text(within)
        require_filled(cohort, "The cohort")
        return cls(batch, cohort, batch.to_frame()[[]] if covariates is None else covariates)

    def pairs(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([self.cohort, self.batch], names=["cohort", "batch"])

    def take(self, rows: NDArray[np.bool_]) -> "Annotations":
        return Annotations(self.batch[rows], self.cohort[rows], self.covariates[rows])


@dataclass(frozen=True)
class Design:
    """Per sample: its batch's number, or −1 if the model lacks it, and its centred covariates."""

    codes: NDArray[np.intp]
    covariates: NDArray[np.float64]

    def __getitem__(self, rows: Any) -> "Design":
        return Design(self.codes[rows], self.covariates[rows])


@dataclass(frozen=True)
class Cohort:
    """Samples that are corrected together, with covariate effects of their own."""

    name: str
    encoding: Encoding
    centre: list[float]


@dataclass(frozen=True)
class Layout:
    """The (cohort, batch) pairs and covariate columns of a fit, kept to encode new samples."""

    batches: pd.MultiIndex
    cohorts: list[Cohort]

    @classmethod
    def fit(cls, samples: Annotations) -> "Layout":
        batches = _index(sorted(samples.pairs().unique()))
        names = list(batches.unique("cohort"))
        if len(batches) == len(names):
            where = "All samples are" if len(names) == 1 else "Each cohort is"
            raise InputError(f"{where} in one batch, so there is no batch effect to remove.")
        members = (samples.take(samples.cohort.to_numpy() == name) for name in names)
        return cls(batches, [_fit_cohort(*pair) for pair in zip(names, members, strict=True)])

    @property
    def covariate_names(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.cohorts for name in each.encoding.levels))

    @property
    def categorical_names(self) -> list[str]:
        encodings = [cohort.encoding.levels for cohort in self.cohorts]
        return [name for name in self.covariate_names if any(e.get(name) for e in encodings)]

    @property
    def has_cohorts(self) -> bool:
        return self.cohorts[0].name != WHOLE_STUDY

    def encode(self, samples: Annotations) -> Design:
        """Each cohort gets its own covariate columns, which are zero for all other samples."""
        if self.has_cohorts == (samples.cohort == WHOLE_STUDY).any():
            was = "was" if self.has_cohorts else "was not"
            raise InputError(
                f"The model {was} fitted within cohorts; give `within` as it was then."
            )
        columns = []
        for cohort in self.cohorts:
            rows = samples.cohort.to_numpy() == cohort.name
            columns.append(np.zeros((len(rows), len(cohort.centre))))
            if cohort.encoding.levels:
                encoded = cohort.encoding.transform(samples.covariates[rows])
                columns[-1][rows] = encoded.to_numpy() - cohort.centre
        return Design(self.batches.get_indexer(samples.pairs()), np.hstack(columns))

    def to_json(self) -> dict[str, Any]:
        cohorts = [[each.name, each.encoding.to_json(), each.centre] for each in self.cohorts]
        return {"batches": list(self.batches), "cohorts": cohorts}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Layout":
        return cls(
            _index(saved["batches"]),
            [Cohort(name, Encoding.from_json(e), centre) for name, e, centre in saved["cohorts"]],
        )


def _index(pairs: list[Any]) -> pd.MultiIndex:
    """Sorted pairs, whose first level's codes number the cohorts."""
    return pd.MultiIndex.from_tuples(list(map(tuple, pairs)), names=["cohort", "batch"])


def batch_names(pairs: pd.MultiIndex) -> list[str]:
    """How messages name (cohort, batch) pairs."""
    return [batch if cohort == WHOLE_STUDY else f"{batch} in {cohort}" for cohort, batch in pairs]


def _fit_cohort(name: str, samples: Annotations) -> Cohort:
    # The batches hold the intercept that R's model.matrix adds.
    is_intercept = [
        column.dtype.kind in "iuf" and (column == 1).all()
        for _, column in samples.covariates.items()
    ]
    covariates = samples.covariates.loc[:, [not each for each in is_intercept]]
    if name != WHOLE_STUDY:
        # A cohort of one sex has no sex effect to protect, and one of one batch needs no model.
        varies = (covariates.nunique(dropna=False) > 1) & (
            1 < samples.batch.nunique() < len(covariates)
        )
        covariates = covariates.loc[:, varies.to_numpy()]
    encoding = Encoding.fit(covariates)
    design = encoding.transform(covariates)
    if design.shape[1]:
        where = "batch" if name == WHOLE_STUDY else f"batch in the cohort {name!r}"
        check_rank(design, groups=samples.batch, groups_name=where)
        if len(design) <= design.shape[1] + samples.batch.nunique():
            raise InputError(
                f"The {where} and the covariates {listing(encoding.levels)} fit all {len(design)} "
                "samples exactly, which leaves no variance to estimate. Use fewer covariates."
            )
    return Cohort(name, encoding, design.mean().tolist())
