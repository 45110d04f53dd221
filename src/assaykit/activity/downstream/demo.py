"""The simulated inputs of the guide to comparisons, survival and signalling."""

from pathlib import Path

from assaykit.activity.downstream import simulate
from assaykit.io.tables import write_table
from assaykit.io.writer import storable


def write_inputs(folder: Path, *, seed: int = 0) -> None:
    """Write two cohorts with their sheets, an array of spots, imaged cells and sorted cells."""
    cohorts = {
        ("cohort.tsv", "clinical.csv"): simulate.cohort(seed=seed).counts,
        ("trial.tsv", "trial.csv"): simulate.trial(seed=seed).counts,
    }
    for (counts, sheet), data in cohorts.items():
        write_table(data.to_df().T.astype(int).rename_axis("gene"), folder / counts)
        write_table(data.obs.rename_axis("sample"), folder / sheet)
    studies = {"slide": simulate.niches, "imaged": simulate.contacts, "immune": simulate.crosstalk}
    for name, study in studies.items():
        data = study(seed=seed).counts  # type: ignore[operator]
        data.obs, data.var = storable(data.obs), storable(data.var)
        data.write_h5ad(folder / f"{name}.h5ad")
