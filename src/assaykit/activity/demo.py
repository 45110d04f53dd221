"""The activity demo: find two proteins that were planted in a simulated tissue."""

from pathlib import Path
from typing import Unpack

from assaykit.activity import simulate
from assaykit.activity.downstream import demo as downstream
from assaykit.activity.workflow import run_spots
from assaykit.io.runs import Outcome, RunOptions
from assaykit.io.tables import read_table, write_table
from assaykit.io.writer import storable


def write_inputs(folder: Path, *, seed: int = 0) -> None:
    """Write signatures, bulk counts with their sheet, cells, a tissue and its planted proteins."""
    bulk, tissue = simulate.bulk_study(seed=seed), simulate.tissue_study(seed=seed)
    write_table(bulk.signatures.round(4).rename_axis("gene"), folder / "signatures.tsv")
    write_table(bulk.data.to_df().T.astype(int).rename_axis("gene"), folder / "counts.tsv")
    write_table(bulk.data.obs.rename_axis("sample"), folder / "samples.csv")
    for name, data in (("cells", simulate.cell_study(seed=seed).data), ("tissue", tissue.data)):
        data.obs, data.var = storable(data.obs), storable(data.var)
        data.write_h5ad(folder / f"{name}.h5ad")
    downstream.write_inputs(folder, seed=seed)
    (folder / "planted.txt").write_text("\n".join(["protein", *tissue.active, ""]))


def run_demo(inputs: Path, **options: Unpack[RunOptions]) -> Outcome:
    """Score the simulated tissue, and say whether the planted proteins lead the ranking."""
    outcome = run_spots(
        inputs / "tissue.h5ad", signature=inputs / "signatures.tsv", lambda_=1e4, **options
    )
    planted = list(read_table(inputs / "planted.txt")["protein"])
    ranking = list(read_table(outcome.folder / "ranking.tsv")["signature"])
    ranks = " and ".join(str(ranking.index(protein) + 1) for protein in planted)
    outcome.findings.insert(
        0, f"The planted proteins, {' and '.join(planted)}, rank {ranks} of {len(ranking)}."
    )
    return outcome
