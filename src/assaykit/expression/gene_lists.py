"""A user's list of genes, and whether it is tied to the label more than other genes are."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io.files import PathLike
from assaykit.io.tables import read_table
from assaykit.stats.groups import mann_whitney


def listed_genes(gene_list: PathLike | Iterable[str], genes: pd.Index) -> NDArray[np.bool_]:
    """Which of ``genes`` are listed, whatever their case. A table's best column is used."""
    if isinstance(gene_list, str | os.PathLike):
        source, table = str(gene_list), read_table(gene_list, header=False).astype(str)
    else:
        source, table = (
            "The gene list",
            pd.DataFrame({"gene": list(map(str, gene_list))}, dtype=str),
        )
    known = genes.astype(str).str.casefold()
    columns = [column[column != ""].drop_duplicates() for _, column in table.items()]
    names = max(columns, key=lambda column: column.str.casefold().isin(known).sum())
    found = names.str.casefold().isin(known)
    listed = known.isin(names.str.casefold())
    if not listed.any() or listed.all():
        raise InputError(
            f"{source} names {'all' if listed.any() else 'none'} of the matrix's genes, so there "
            f"is nothing to compare. It holds {listing(names, 3)}, and the matrix "
            f"{listing(genes, 3)}."
        )
    # An unknown first entry is the header.
    unknown = names[1:][~found[1:]] if source != "The gene list" else names[~found]
    notices.dropped("listed genes that the matrix lacks", len(unknown), listing(unknown, 3))
    return listed


def compare_listed(genes: pd.DataFrame, listed: NDArray[np.bool_]) -> dict[str, Any]:
    """Mann-Whitney on |point-biserial r|, between the listed genes and the rest."""
    strength = genes["point_biserial_r"].abs()
    inside, outside = strength[listed].dropna(), strength[~listed].dropna()
    test = mann_whitney(inside, outside)
    return {
        "n_listed": len(inside),
        "n_others": len(outside),
        "median_listed": inside.median(),
        "median_others": outside.median(),
        "statistic": float(test.statistic),
        "pvalue": float(test.pvalue),
        "auc": float(test.effect),
    }
