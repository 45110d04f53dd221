"""The stored outputs of ripser, GUDHI, oineus, chalc and chromatic_tda on real patterns."""

import numpy as np
import pandas as pd
import pytest

from assaykit.spatial.topology import SIXPACK_NAMES, mixup, rips, sixpack
from tests.spatial.topology.clouds import assert_same_bars

THE_TWELVE = [65, 67, 321, 275, 400, 187, 84, 346, 402, 244, 91, 437]


@pytest.fixture(scope="module")
def read(shared):
    return lambda name: pd.read_parquet(shared / "spatial" / f"{name}.parquet")


@pytest.fixture(scope="module")
def cells(read):
    """Points and types by (data set, sample)."""
    tables = {"adhesion": read("adhesion_cells"), "tnbc": read("tnbc_cells").query("sample == 33")}
    columns = {"adhesion": "cell_type", "tnbc": "compartment"}
    return {
        (name, sample): (rows[["x", "y"]].to_numpy(), rows[columns[name]].to_numpy(str))
        for name, table in tables.items()
        for sample, rows in table.groupby("sample")
    }


def subset_of(points, types, subset):
    return points if subset == "all" else points[np.isin(types, subset.split("+"))]


def assert_matches(diagrams, rows, tolerance):
    values, degrees = rows[["birth", "death"]].to_numpy(float), rows["dim"].to_numpy()
    for degree in range(3):
        bars = diagrams[degree] if degree < len(diagrams) else np.empty((0, 2))
        assert_same_bars(bars, values[degrees == degree], tolerance, tolerance)


def test_rips_matches_ripser_on_every_simulation(read, cells):
    groups = (
        read("ref_ripser_adhesion").query("~periodic and dim < 2").groupby(["sample", "subset"])
    )
    assert len(groups) == 3 * 512
    for (sample, subset), rows in groups:
        assert_matches(rips(subset_of(*cells["adhesion", sample], subset)), rows, 1e-6)


@pytest.mark.parametrize(("periodic", "options"), [(False, {"max_dim": 2}), (True, {"box": 20})])
def test_general_route_matches_ripser(read, cells, periodic, options):
    table = read("ref_ripser_adhesion")
    table = table[table["sample"].isin(THE_TWELVE) & (table["periodic"] == periodic)]
    groups = table.groupby(["sample", "subset"])
    assert len(groups) == 36
    for (sample, subset), rows in groups:
        assert_matches(rips(subset_of(*cells["adhesion", sample], subset), **options), rows, 1e-6)


def test_rips_matches_gudhi_on_a_tumour(read, cells):
    groups = read("ref_gudhi_tnbc").groupby("subset")
    assert len(groups) == 3
    for subset, rows in groups:
        assert_matches(rips(subset_of(*cells["tnbc", 33], subset)), rows, 1e-11)


def test_mixup_matches_oineus(read, cells):
    groups = read("ref_mixup_adhesion").groupby(["sample", "n_first"])
    assert len(groups) == 15
    for (sample, count), rows in groups:
        points, types = (column[:count] for column in cells["adhesion", sample])
        for degree, bars in enumerate(
            mixup(points[types == "1"], points[types == "2"], keep_order=True)
        ):
            expected = rows.loc[rows["dim"] == degree, ["birth", "image_death", "death"]]
            assert_same_bars(bars, expected.to_numpy())


@pytest.mark.parametrize(
    ("tool", "filtration", "tolerance"),
    [("chalc", "alpha", 1e-9), ("chromatic_tda", "alpha", 1e-4), ("chromatic_tda", "rips", 1e-4)],
)
def test_sixpack_matches_the_peers(read, cells, tool, filtration, tolerance):
    table = read("ref_sixpack")
    table = table[(table["tool"] == tool) & (table["filtration"] == filtration)]
    assert set(table["diagram"]) == set(SIXPACK_NAMES)
    for (name, sample, count, domain), rows in table.groupby(
        ["dataset", "sample", "n_first", "domain"]
    ):
        points, types = (column[: count or None] for column in cells[name, sample])
        a, b = points[types == domain], points[(types != domain) & (types != "other")]
        pack = sixpack(a, b, filtration=filtration)
        for diagram, bars in rows.groupby("diagram"):
            assert_matches(pack[diagram], bars, tolerance)
