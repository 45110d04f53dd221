"""Which cell types signal to which, in dissociated cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse, special

from assaykit import notices
from assaykit.activity.cohort import normalisers, survey
from assaykit.activity.downstream.ligands import ligand_expression
from assaykit.activity.downstream.moderated import moderated_pvalues
from assaykit.activity.downstream.replicates import arrange, contrasts, known_labels, patient_column
from assaykit.activity.downstream.results import Result
from assaykit.activity.downstream.scores import Sheet, signature_groups
from assaykit.activity.downstream.spatial_communication import type_codes
from assaykit.activity.downstream.tissue import DEFAULT_FDR, check_fdr
from assaykit.activity.genes import GeneMap
from assaykit.activity.inference import (
    Options,
    Prepared,
    choose_signatures,
    describe,
    oriented,
)
from assaykit.activity.inputs import joint_obs, named_inputs, with_sheet
from assaykit.activity.scorer import Scorer, Settings
from assaykit.activity.signatures import SignatureSource
from assaykit.activity.single_cells import CELL_TARGET, PSEUDOBULK_TARGET
from assaykit.compute.backend import get_backend
from assaykit.compute.blocks import spans
from assaykit.errors import InputError, UsageError, listing
from assaykit.io.columns import find_column
from assaykit.io.matrix import names_frame
from assaykit.io.reading import read_matrix
from assaykit.io.sheets import read_sheet
from assaykit.stats import groups
from assaykit.stats.moments import membership

MIN_CELLS = 30
MIN_CELLS_OF_PATIENT = 3
MIN_FOLD_CHANGE = 0.2
MIN_MEAN = 2
MIN_DETECTED = 0.1
MIN_Z = 2
POOLS = 10


@dataclass(frozen=True, repr=False)
class CellCommunication(Result):
    """``table`` has the significant links, strongest first. ``senders`` and ``receivers`` have
    the tests behind them. Without ``group_by``, cells stood in for patients.
    """

    senders: pd.DataFrame
    receivers: pd.DataFrame
    contrast: str
    group_by: str | None
    fdr: float
    files: ClassVar = {
        "table": "communication.tsv",
        "senders": "senders.tsv",
        "receivers": "receivers.tsv",
    }


@dataclass(frozen=True)
class _Contrast:
    """One type's replicates, as matrices of replicates × sets that add sets of cells up."""

    cell_type: str
    case: sparse.csr_matrix
    control: sparse.csr_matrix
    paired: bool

    def pooled(self, sums: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
        return [(arm @ sums).sum(axis=0) / (arm @ sizes).sum() for arm in (self.case, self.control)]

    def means(self, sums: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
        return [arm @ sums / (arm @ sizes)[:, None] for arm in (self.case, self.control)]


def cell_communication(
    adata: Any,
    *,
    cell_type: str,
    label: str | None = None,
    case: str | None = None,
    control: str | None = None,
    group_by: str | None = None,
    signature: SignatureSource = "secact",
    lambda_: float | None = None,
    fdr: float = DEFAULT_FDR,
    samples: Sheet = None,
    layer: str | None = None,
    gene_map: GeneMap | None = None,
    seed: int = 0,
) -> CellCommunication:
    """Link types that express more of a protein to other types in which its activity rises.

    A sender has a log2 fold change over 0.2, a mean over 2, and the gene in over 10% of its cells.
    A receiver has z > 2 for its pseudobulk change. Each must pass its own test across patients.
    A link's strength is the fold change × z.

    Parameters
    ----------
    adata
        Counts, in any form that :func:`cells` takes.
    cell_type
        The column of cell types. A type needs 30 cells in each condition.
    label, case, control
        The conditions to compare, as in :func:`compare`. Without ``label``, each type is compared
        with all other cells.
    group_by
        The column of patients. None takes one named like ``patient``, ``donor`` or ``sample``;
        if there is none, the result is descriptive.

    Examples
    --------
    >>> from assaykit.activity.downstream import simulate
    >>> study = simulate.crosstalk()
    >>> found = cell_communication(
    ...     study.counts, cell_type="cell_type", label="condition", signature=study.signatures
    ... )
    >>> found.table[["sender", "receiver", "protein"]].to_numpy().tolist() == study.planted
    True
    """
    check_fdr(fdr)
    if (case, control) != (None, None) and not label:
        raise UsageError("--case and --control need --label, the column of conditions.")
    inputs, options = named_inputs(adata), Options(gene_map=gene_map, lambda_=lambda_)
    matrices = [read_matrix(item, layer=layer) for item in inputs.values()]
    signatures, names = choose_signatures(signature, options, matrices[0].var)
    matrices = [oriented(matrix, names) for matrix in matrices]
    obs = joint_obs(dict(zip(inputs, matrices, strict=True)), prefix=True)
    sheet = None if samples is None else read_sheet(samples)
    obs = with_sheet(obs, sheet, inputs, [len(matrix.obs) for matrix in matrices])
    group_by = _patients(obs, group_by, label)
    sets, keys = _sets(obs, cell_type, label, group_by, seed)
    if label:
        cases, control = contrasts(keys["arm"].to_numpy(), find_column(obs, label), case, control)
        if len(cases) > 1:
            raise InputError(f"{label!r} has the cases {listing(cases)}. Choose one with --case.")
        case = cases[0]

    sources = normalisers(matrices, names, target=CELL_TARGET)
    logs, counts = (survey(matrices, sources, sets, min_genes=0, sum_logs=s) for s in (True, False))
    notices.dropped("empty cells", int((~logs.usable).sum()))
    sizes = np.bincount(sets[logs.usable], minlength=len(keys))
    designs = list(_contrasts(keys.assign(cells=sizes), case, control, bool(group_by)))

    def pseudobulk_change(design: _Contrast) -> np.ndarray:
        if sources[0].counts.stays_logged:
            return np.subtract(*design.pooled(logs.sums, sizes))
        shares = design.pooled(counts.sums, counts.totals)
        return np.subtract(*np.log2(np.array(shares) * PSEUDOBULK_TARGET + 1))

    changes, rows = np.array([pseudobulk_change(d) for d in designs]), sources[0].match.rows
    types = names_frame(design.cell_type for design in designs)
    prepared = Prepared(changes, np.zeros(len(rows)), types, signatures, rows, {})
    record = describe(prepared, options | {"backend": "numpy"})
    backend = get_backend("numpy")
    projection = signatures.projection(rows, record["lambda"], backend)
    scorer = Scorer(projection, prepared.gene_means, Settings(), backend)
    zscores = pd.DataFrame(
        scorer(changes).zscore[:, signatures.members], types.index, signatures.var.index
    )
    # Linear in the cells' logs, so its mean does not depend on how many cells a replicate has.
    felt = (logs.sums @ projection.centred.T)[:, signatures.members]
    receivers = pd.concat(
        pd.DataFrame(
            {
                "receiver": design.cell_type,
                "z": zscores.loc[design.cell_type],
                "pvalue": moderated_pvalues(*design.means(felt, sizes), paired=design.paired),
                "group": signature_groups(signatures.var),
            }
        )
        for design in designs
    )
    proteins, sent, _ = ligand_expression(
        matrices, signatures.var.index, gene_map, target=CELL_TARGET
    )
    sent, sets = sent[logs.usable], sets[logs.usable]
    senders = pd.concat(_senders(d, sent, sets, sizes, proteins, bool(group_by)) for d in designs)
    senders = _called(senders, senders["log2_fold_change"] > MIN_FOLD_CHANGE, fdr)
    receivers = _called(receivers, receivers["z"] > MIN_Z, fdr)
    contrast = f"{case} against {control}" if label else "each type against all other cells"
    return CellCommunication(
        _links(senders, receivers), senders, receivers, contrast, group_by, fdr
    )


def _patients(obs: pd.DataFrame, group_by: str | None, label: str | None) -> str | None:
    column = patient_column(obs, group_by, are_cells=True)
    # A guessed column with one value for each condition holds no replicates.
    if column and (group_by or obs[column].nunique() > (2 if label else 1)):
        return column
    notices.warn(
        "No patients are named (--group-by), so cells stand in for replicates. The result is "
        "descriptive: its p-values say nothing about other patients."
    )
    return None


def _sets(
    obs: pd.DataFrame, cell_type: str, label: str | None, group_by: str | None, seed: int
) -> tuple[np.ndarray, pd.DataFrame]:
    """Number the cells by type, condition and patient, or by random pool without patients."""
    codes, names = type_codes(obs, cell_type)
    keys = pd.DataFrame({"type": names[codes], "arm": known_labels(obs, label) if label else ""})
    if group_by:
        keys["replicate"] = known_labels(obs, group_by)
    else:
        shuffled = keys.iloc[np.random.default_rng(seed).permutation(len(keys))]
        pools = shuffled.groupby(["type", "arm"]).cumcount() % POOLS
        keys["replicate"] = keys["arm"] + " pool " + pools.astype(str).reindex(keys.index)
    sets = keys.groupby(list(keys), sort=False).ngroup().to_numpy()
    return sets, keys.drop_duplicates(ignore_index=True)


def _contrasts(
    keys: pd.DataFrame, case: str | None, control: str | None, has_patients: bool
) -> Iterator[_Contrast]:
    def replicates(chosen: pd.Series, name: str) -> tuple[pd.Series, sparse.csr_matrix]:
        rows = keys[chosen]
        if (count := rows["cells"].sum()) < MIN_CELLS:
            raise InputError(f"{name!r} has {count} cells, and needs {MIN_CELLS}.")
        codes, patients = pd.factorize(rows["replicate"])
        adds = sparse.csr_matrix(
            (np.ones(len(rows)), (codes, rows.index)), (len(patients), len(keys))
        )
        has_enough = adds @ keys["cells"].to_numpy() >= (
            MIN_CELLS_OF_PATIENT if has_patients else 1
        )
        return pd.Series(patients, name=name)[has_enough], adds

    names, failures = sorted(set(keys["type"])), []
    for name in names:
        is_own = keys["type"] == name
        try:
            if case and control:
                first, second = (
                    replicates(is_own & (keys["arm"] == a), a) for a in (case, control)
                )
            else:
                first, second = replicates(is_own, name), replicates(~is_own, "all other cells")
            cases, controls, paired = arrange(first[0], second[0], None)
        except InputError as error:
            failures.append(f"{name!r}: {error}")
        else:
            yield _Contrast(name, first[1][cases], second[1][controls], paired)
    if len(names) - len(failures) < 2:
        raise InputError(f"Fewer than two cell types can be tested. For {failures[0]}")
    for failure in failures:
        notices.dropped("cell types that cannot be tested", 1, failure.rstrip("."))


def _senders(
    design: _Contrast,
    logs: sparse.csr_matrix,
    sets: np.ndarray,
    sizes: np.ndarray,
    proteins: pd.Index,
    has_patients: bool,
) -> pd.DataFrame:
    """Tests of the genes that one type expresses well."""
    adds = membership(sets, len(sizes))
    mean, baseline = design.pooled((adds @ logs).toarray(), sizes)
    detected = design.pooled((adds @ logs.sign()).toarray(), sizes)[0]
    expressed = np.flatnonzero((mean > MIN_MEAN) & (detected > MIN_DETECTED))
    logs = logs[:, expressed]
    if has_patients:
        # Shares are averaged before the log, so that a patient's depth does not enter.
        shares = design.means((adds @ (logs * np.log(2)).expm1()).toarray(), sizes)
        pvalues = moderated_pvalues(*(np.log2(arm + 1) for arm in shares), paired=design.paired)
    else:
        arms = [logs[np.isin(sets, arm.indices)].tocsc() for arm in (design.case, design.control)]
        pvalues = np.empty(len(expressed))
        for span in spans(len(expressed), 2**22 // len(sets)):
            found = groups.mann_whitney(*(arm[:, span].toarray() for arm in arms))
            pvalues[span] = np.where(found.effect > 0.5, found.pvalue / 2, 1 - found.pvalue / 2)
    columns = {"log2_fold_change": mean - baseline, "mean": mean, "detected": detected}
    table = pd.DataFrame({"sender": design.cell_type} | columns, proteins).iloc[expressed]
    return table.assign(pvalue=np.maximum(pvalues, np.finfo(float).tiny))


def _called(table: pd.DataFrame, is_large: pd.Series, level: float) -> pd.DataFrame:
    padj = groups.fdr(table["pvalue"])
    table = table.assign(padj=padj, significant=is_large.to_numpy() & (padj < level))
    table = table.rename_axis("protein").reset_index()
    return table.sort_values("pvalue", kind="stable", ignore_index=True)


def _links(senders: pd.DataFrame, receivers: pd.DataFrame) -> pd.DataFrame:
    ends = [
        table[table["significant"]].rename(
            columns={"pvalue": f"{end}_pvalue", "padj": f"{end}_padj"}
        )
        for end, table in (("sender", senders), ("receiver", receivers))
    ]
    links = ends[0].merge(ends[1], on="protein").query("sender != receiver")
    logs = np.log(links["sender_pvalue"]) + np.log(links["receiver_pvalue"])
    links = links.assign(
        strength=links["log2_fold_change"] * links["z"],
        pvalue=np.maximum(special.chdtrc(4, -2 * logs), np.finfo(float).tiny),
    )
    columns = ["sender", "receiver", "protein", "strength", "log2_fold_change", "z", "pvalue"]
    links = links[[*columns, "sender_padj", "receiver_padj", "group"]]
    return links.sort_values("strength", ascending=False, kind="stable", ignore_index=True)
