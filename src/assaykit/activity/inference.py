"""What bulk samples, cells and spots share: their options, and the step from values to AnnData."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.activity.batches import LAYERS, Batches, Job, score_in_memory, score_to_file
from assaykit.activity.genes import MIN_SHARED_GENES, GeneMap, GeneMatch, GeneNames
from assaykit.activity.scorer import Scorer, Settings, ridge_backend
from assaykit.activity.signatures import Signatures, SignatureSource, prepare
from assaykit.compute.backend import get_backend
from assaykit.errors import InputError, UsageError, check_keywords
from assaykit.io.files import PathLike
from assaykit.io.matrix import Matrix
from assaykit.io.provenance import UNS_KEY, Record, new_record, to_json
from assaykit.io.reading import without_sample_measures

LOW_OVERLAP = 0.25
# The column of ``obs`` that tells runs apart after they have been joined.
BASELINE = "activity_baseline"
OWN_CONTROL = "own control"


class Options(TypedDict, total=False):
    """Keywords that ``bulk``, ``cells`` and ``spots`` all take; the reference explains each."""

    lambda_: float | None
    n_rand: int | None
    seed: int
    rng_method: str
    group: bool | None
    measured_only: bool | None
    gene_map: GeneMap | None
    gene_names: str
    layer: str | None
    samples: PathLike | pd.DataFrame | None
    backend: str
    sparse_mode: bool | None
    batch_size: int | None
    scheduler: Any
    output_path: PathLike | None
    key_added: str | None


@dataclass
class Prepared:
    """Samples × shared genes, ready to score once ``gene_means`` are subtracted."""

    values: Any
    gene_means: np.ndarray
    obs: pd.DataFrame
    signatures: Signatures
    rows: np.ndarray
    facts: dict[str, Any]
    obsm: dict[str, Any] = field(default_factory=dict)
    # Where each row sits in the input, unless rows are groups.
    positions: np.ndarray | None = None
    # Genes detected in each cell or spot.
    detected: np.ndarray | None = None


def baseline_name(centring: str, gene_means: np.ndarray) -> str:
    """A name that two runs share only if they subtracted the same values from their samples."""
    values = np.sort(gene_means, axis=None).astype(np.float32).round(3) + 0
    return f"{centring} {hashlib.sha256(values.tobytes()).hexdigest()[:8]}"


def check_options(options: Mapping[str, Any], data: Any) -> None:
    """Refuse unknown or contradictory keywords before any work is done."""
    check_keywords(options, Options.__annotations__)
    _settings(options)
    get_backend(options.get("backend", "auto"), core_seconds=0)
    if options.get("key_added") and not hasattr(data, "obsm"):
        raise UsageError("key_added needs one AnnData as the input, to store the scores in.")
    if output := options.get("output_path"):
        items = data.values() if isinstance(data, Mapping) else data
        for item in items if isinstance(data, Mapping | list | tuple) else [data]:
            path = item if isinstance(item, str | os.PathLike) else getattr(item, "filename", None)
            if (
                isinstance(path, str | os.PathLike)
                and Path(path).resolve() == Path(output).resolve()
            ):
                raise UsageError(f"The output {output} is also an input. Choose another name.")


def _settings(options: Mapping[str, Any]) -> Settings:
    names = ("n_rand", "seed", "rng_method", "sparse_mode")
    return Settings(**{name: options[name] for name in names if name in options})


def choose_signatures(
    signature: SignatureSource, options: Options, var: pd.DataFrame
) -> tuple[Signatures, GeneNames]:
    """The signatures to score, and the rule that matches genes to them."""
    signatures = prepare(signature, group=options.get("group"), measured=None)
    names = GeneNames(signatures.genes, options.get("gene_map"), options.get("gene_names", "match"))
    if options.get("measured_only"):
        measured = set(names.symbols(var)["symbol"])
        signatures = prepare(signature, group=options.get("group"), measured=measured)
    return signatures, names


def oriented(matrix: Matrix, names: GeneNames) -> Matrix:
    """Turn a table around if its genes are on the wrong side."""
    if matrix.in_memory and matrix.obs.shape[0] > 1:
        if not names.is_recognised(matrix.var) and names.is_recognised(matrix.obs):
            return without_sample_measures(matrix.transposed())
    return matrix


def shared_rows(matches: Sequence[GeneMatch]) -> np.ndarray:
    """The signature rows that every input has, in the first one's order."""
    rows = matches[0].rows
    for match in matches[1:]:
        rows = rows[np.isin(rows, match.rows)]
    anywhere = np.unique(np.concatenate([match.rows for match in matches]))
    notices.dropped("signature genes that some inputs lack", len(anywhere) - len(rows))
    return rows


def warn_about_overlap(shared_genes: int, signature_genes: int) -> None:
    if shared_genes < LOW_OVERLAP * signature_genes:
        notices.warn(
            f"Only {shared_genes:,} of the signature's {signature_genes:,} genes were measured, so "
            "scores are weaker than with a whole transcriptome, and similar proteins are confused."
        )


def describe(prepared: Prepared, options: Options) -> dict[str, Any]:
    """What was inferred or chosen, for the record."""
    signatures, used = prepared.signatures, len(prepared.rows)
    if used < MIN_SHARED_GENES:
        raise InputError(
            f"Only {used} of the signature's genes are usable in every input, and at least "
            f"{MIN_SHARED_GENES} are needed. Check that the inputs measure the same genes."
        )
    warn_about_overlap(used, len(signatures.genes))
    lambda_ = options.get("lambda_")
    # A GPU here says nothing of the workers'.
    samples = 0 if options.get("scheduler") else len(prepared.obs)
    shape = used, signatures.values.shape[1]
    backend = ridge_backend(options.get("backend", "auto"), samples, shape, options.get("n_rand"))
    return prepared.facts | {
        "backend": backend.name,
        "lambda": signatures.default_lambda if lambda_ is None else lambda_,
        "published_signature": signatures.published,
        "signature_groups": signatures.values.shape[1],
        "signature_genes": len(signatures.genes),
        "shared_genes": used,
    }


def score(
    prepared: Prepared, options: Options, record: Record, resume_key: str | None = None
) -> Any:
    """Score prepared samples, as ``record`` describes: an AnnData, or the path of one."""
    backend, signatures = get_backend(record["backend"]), prepared.signatures
    projection = signatures.projection(prepared.rows, record["lambda"], backend)
    scorer = Scorer(projection, prepared.gene_means, _settings(options), backend)
    job = Job(prepared.values, scorer, signatures.members)
    batches = Batches(options.get("batch_size"), options.get("scheduler"))
    baseline = pd.Categorical.from_codes(np.zeros(len(prepared.obs), "i1"), [record["baseline"]])
    obs = prepared.obs.assign(**{BASELINE: baseline})
    labels = {"obs": obs, "var": signatures.var.copy(), "obsm": prepared.obsm}
    if path := options.get("output_path"):
        return score_to_file(job, batches, path, provenance=record, resume_key=resume_key, **labels)
    from anndata import AnnData

    arrays = score_in_memory(job, batches, prepared.obs.index)
    layers = {name: arrays[name] for name in LAYERS}
    return AnnData(arrays["zscore"], layers=layers, uns={UNS_KEY: to_json(record)}, **labels)


def finish(command: str, data: Any, prepared: Prepared, options: Options) -> Any:
    """The end of each public function: score, record, and store in the input if asked."""
    key = options.get("key_added")
    if key and prepared.positions is None:
        raise UsageError("key_added needs one score for each row of the input, not for groups.")
    earlier = prepared.facts.pop("earlier")
    record = new_record(command, asdict(_settings(options)), earlier) | describe(prepared, options)
    result = score(prepared, options, record)
    if key:
        from assaykit.io.stored import read_element

        zscores = np.full((data.n_obs, len(prepared.signatures.var)), np.nan)
        zscores[prepared.positions] = (
            read_element(result, "X") if isinstance(result, Path) else result.X
        )
        data.obsm[key] = pd.DataFrame(zscores, data.obs_names, prepared.signatures.var.index)
    return result
