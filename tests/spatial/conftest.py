import pandas as pd
import pytest


@pytest.fixture(scope="session")
def adhesion(shared):
    """Look up the (type 1, type 2) coordinates of one of the 512 simulations."""
    cells = pd.read_parquet(shared / "spatial" / "adhesion_cells.parquet")
    clouds = {
        key: part[["x", "y"]].to_numpy() for key, part in cells.groupby(["sample", "cell_type"])
    }
    return lambda sample: (clouds[sample, 1], clouds[sample, 2])
