"""The demo: two homologs and a reference, in two replicates, with planted shifts."""

from pathlib import Path
from typing import Unpack

import pandas as pd

from assaykit.epistasis.simulate import simulate_counts, simulate_scan
from assaykit.epistasis.workflow import run_fit
from assaykit.io.columns import numbers
from assaykit.io.runs import Outcome, RunOptions
from assaykit.io.tables import read_table, write_table

CONDITIONS = ("human", "bat", "pangolin")


def write_inputs(folder: Path, *, seed: int = 0) -> None:
    """Write scores, paired count files with their design sheet, and a multidms 0.4.0 table."""
    scan = simulate_scan(
        n_sites=30, n_variants=4_000, conditions=CONDITIONS, n_replicates=2, seed=seed
    )
    variants = scan.variants[["condition", "replicate", "aa_substitutions", "func_score"]]
    write_table(variants.round(4), folder / "scores.csv")
    write_table(scan.truth, folder / "truth.csv")
    write_table(scan.truth.round(4).assign(times_seen_human=1), folder / "mutations_040.csv")
    write_table(
        variants.iloc[1::1000][["condition", "aa_substitutions"]], folder / "new_variants.csv"
    )
    records = (f">{name}\n{letters}\n" for name, letters in scan.wildtypes.items())
    (folder / "wildtypes.fasta").write_text("".join(records))
    design = []
    counts = simulate_counts(scan.variants[scan.variants["replicate"] == "1"], seed=seed)
    for name, own in counts.groupby("condition", sort=False):
        own = own.assign(barcode=[f"BC{number:05}" for number in range(len(own))])
        files = {f"{when}_file": f"counts/{name}_{when}.csv" for when in ("pre", "post")}
        for key, file in files.items():
            table = own[["barcode", "aa_substitutions"]].assign(
                count=own[key.replace("file", "count")]
            )
            write_table(table, folder / file)
        design.append({"condition": name, "replicate": "1", **files})
    write_table(pd.DataFrame(design), folder / "design.csv")


def run_demo(inputs: Path, **options: Unpack[RunOptions]) -> Outcome:
    table = read_table(inputs / "truth.csv")
    truth = pd.DataFrame(
        {name: numbers(table, name) for name in table.columns[1:]}, table["mutation"]
    )
    return run_fit(inputs / "scores.csv", reference=CONDITIONS[0], truth=truth, **options)
