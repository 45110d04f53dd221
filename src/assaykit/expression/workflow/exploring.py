"""``expression explore``: which genes differ between two classes, and what could mislead."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import pandas as pd

from assaykit import notices
from assaykit.errors import UsageError, check_choice, listing
from assaykit.expression.confounding import batch_association
from assaykit.expression.differential import compare_groups
from assaykit.expression.figures import significant
from assaykit.expression.gene_lists import compare_listed, listed_genes
from assaykit.expression.overview import Sketch
from assaykit.expression.study import LOG_BASES, UNKNOWN_BATCH, Study, load_study
from assaykit.expression.workflow.exploring_report import Exploration, explore_page, findings
from assaykit.io.files import PathLike
from assaykit.io.provenance import history
from assaykit.io.reading import matrix_files
from assaykit.io.runs import Outcome, Run, RunOptions, open_run
from assaykit.report.page import write_report


def explore(
    matrix: Any,
    samples: Any = None,
    *,
    label: str | None = None,
    contrast: Sequence[str] | None = None,
    batch: str | None = None,
    group_by: str | None = None,
    paired: bool = False,
    subset: Sequence[str] = (),
    gene_list: PathLike | Iterable[str] | None = None,
    fold_change: float = 1.0,
    alpha: float = 0.05,
    scale: str | None = None,
    log_base: str | None = None,
    layer: str | None = None,
    preset: str | None = None,
    **options: Unpack[RunOptions],
) -> Outcome:
    """Compare two classes gene by gene, and write the tables and the report to ``out``.

    The options are the command's. ``label``, ``batch`` and ``group_by`` name columns of the
    sheet, and default to ``label``, ``batch`` and ``patient``, or to what TCGA barcodes say.
    The outcome's ``result`` is the table of :func:`compare_groups`.

    >>> import tempfile
    >>> from assaykit.expression.simulate import simulate_study
    >>> study = simulate_study(60, 100)
    >>> with tempfile.TemporaryDirectory() as out:
    ...     genes = explore(study.expression, study.samples, out=out, report=False).result
    >>> bool(study.effects[genes["call"] == "up"].min() > 0)
    True
    """
    check_choice("preset", preset or "classic", ("classic",))
    if not (0 < alpha <= 1 and fold_change >= 0):
        raise UsageError("alpha must be above 0 and at most 1, and fold_change at least 0.")
    reading: dict[str, Any] = {"scale": scale, "log_base": log_base}
    reading |= {"subset": subset, "layer": layer}
    columns = {"label": label, "batch": batch, "group_by": group_by}
    cut: dict[str, Any] = {"fold_change": fold_change, "alpha": alpha}
    cut["by"] = "pvalue" if preset else "padj"
    parameters = (
        reading | columns | cut | {"contrast": contrast, "paired": paired, "preset": preset}
    )
    inputs = [*matrix_files(matrix), samples, gene_list]
    with open_run("expression explore", inputs=inputs, parameters=parameters, **options) as run:
        study = load_study(matrix, samples, columns=columns.values(), **reading)
        labels = study.column(study.required("label", label), allow_missing=True)
        batches = _batches(study, batch)
        patients = study.optional("patient", group_by)
        if paired and patients is None:
            raise UsageError(
                "--paired needs each sample's patient; name the column with --group-by."
            )
        listed = None if gene_list is None else listed_genes(gene_list, study.genes)
        _warn_if_corrected(study)

        scratch = run.scratch("bands")
        scratch.mkdir(exist_ok=True)
        genes = run.outcome.result = compare_groups(
            study.matrix,
            labels,
            contrast=contrast,
            pairs=patients if paired else None,
            batch=batches,
            log_base=LOG_BASES[study.log_base or "2"],
            scratch=scratch,
            resume=True,
        )
        genes.insert(genes.columns.get_loc("padj") + 1, "call", significant(genes, **cut))
        if listed is not None:
            genes["listed"] = listed
        for reason, count in genes.loc[genes["note"] != "", "note"].value_counts().items():
            notices.dropped(f"genes that cannot be tested ({reason})", count)
        compared = labels.isin(genes.attrs["contrast"])
        if patients is not None and paired:
            compared &= labels.where(compared).groupby(patients).transform("nunique") == 2
        elif patients is not None:
            _warn_if_repeated(patients[compared])
        sketch = Sketch.of(study.matrix.values)
        found = Exploration(
            study=study if study.scale == "log" else replace(study, log_base="2"),
            genes=genes,
            cut=cut,
            paired=paired,
            labels=labels,
            batches=batches,
            association=None if batches is None else batch_association(batches, labels[compared]),
            gene_list=None if listed is None else compare_listed(genes, listed),
            sketch=sketch,
            components=sketch.components(),
        )
        _write_tables(run, found)
        run.note(scale=study.scale, log_base=found.study.log_base, contrast=genes.attrs["contrast"])
        run.found(*findings(found))
        write_report(run, lambda: explore_page(found))
    return run.outcome


def _batches(study: Study, name: str | None) -> pd.Series | None:
    """The batches, if there are several. A column that nobody named may have blanks."""
    batches = study.optional("batch", name, allow_missing=name is None)
    if batches is None or batches.nunique(dropna=False) < 2:
        return None
    if blank := batches.isna().sum():
        notices.warn(f"Samples with no {batches.name!r}, taken to be one batch: {blank:,}.")
    return batches.fillna(UNKNOWN_BATCH)


def _warn_if_corrected(study: Study) -> None:
    if any(step["command"] == "expression correct" for step in history(study.provenance)):
        notices.warn(
            "These values were batch-corrected, and tests on corrected values give p-values that "
            "are too small. Explore the uncorrected matrix with --batch instead."
        )


def _warn_if_repeated(patients: pd.Series) -> None:
    if len(repeated := patients[patients.duplicated()].unique()):
        notices.warn(
            f"{len(repeated):,} patients have more than one sample ({listing(repeated, 3)}), but "
            "the tests take samples as independent. --paired compares within patients."
        )


def _write_tables(run: Run, found: Exploration) -> None:
    run.write_table("genes.tsv", found.genes)
    run.write_table("pca.tsv", found.sample_table())
    tests = []
    if (association := found.association) is not None:
        run.write_table("batch_by_label.tsv", association.table.rename_axis("batch"))
        values = {name: getattr(association, name) for name in ("statistic", "df", "pvalue")}
        tests.append({"test": "chi_square", **values, "cramers_v": association.cramers_v})
    if found.gene_list is not None:
        tests.append({"test": "gene_list_mann_whitney", **found.gene_list})
    if tests:
        run.write_table("tests.tsv", pd.DataFrame(tests).convert_dtypes())
