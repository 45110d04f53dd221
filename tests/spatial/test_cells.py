import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from assaykit import AssaykitWarning, InputError
from assaykit.spatial import read_cells
from assaykit.spatial.simulate import planted_tissues


@pytest.fixture
def cells():
    return planted_tissues(n_patients=2, n_cells=40)[0]


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected.reset_index(drop=True), check_dtype=False)


def test_usual_column_names_need_no_flags(cells, tmp_path):
    names = {
        "x": "Centroid X µm",
        "y": "Centroid Y µm",
        "type": "Classification",
        "sample": "Image",
    }
    table = cells.rename(columns=names).assign(CD8=np.linspace(0, 1, len(cells)))
    table.to_csv(tmp_path / "cells.csv", sep=";", decimal=",", index=False)
    assert_same(read_cells(tmp_path / "cells.csv"), cells)
    assert_same(read_cells(table), cells)
    with pytest.raises(InputError, match="did you mean 'CD8'"):
        read_cells(tmp_path / "cells.csv", value="CD8a", threshold=0.5)
    by_value = read_cells(tmp_path / "cells.csv", value="cd8", threshold=0.5)
    assert (by_value["type"] == np.where(table["CD8"] > 0.5, "high", "low")).all()


def test_other_names_are_asked_for_and_accepted(cells):
    table = cells.set_axis(["u", "v", "kind", "scan"], axis=1)
    with pytest.raises(InputError, match=r"'u', 'v', 'kind', 'scan'.*--x-column"):
        read_cells(table)
    columns = {"x_column": "u", "y_column": "v", "type_column": "kind", "sample_column": "scan"}
    assert_same(read_cells(table, **columns), cells)


def test_a_folder_of_tables_names_samples_by_file(cells, tmp_path):
    for name, part in cells.groupby("sample"):
        part.drop(columns="sample").to_csv(tmp_path / f"{name}.csv.gz", index=False)
    assert_same(read_cells(tmp_path), cells)


@pytest.mark.parametrize("name", ["Tissue", "core_id"])
def test_images_under_an_unknown_name_are_never_pooled(cells, name):
    table = cells.rename(columns={"sample": name})
    with pytest.raises(InputError, match=f"pass --sample-column {name}"):
        read_cells(table)
    assert read_cells(table, sample_column="none")["sample"].nunique() == 1


def scattered(rng, kind, n_images):
    """Images of cells that keep their distance, of spots, of clumps, or of bare points."""
    images = []
    for number in range(n_images):
        points = np.mgrid[:15, :15].reshape(2, -1).T * 1.0
        if kind == "cells":
            points += rng.uniform(-0.2, 0.2, points.shape) + rng.random(2)
        elif kind != "spots":
            centres = rng.uniform(0, 15, (len(points) if kind == "points" else 45, 2))
            points = np.resize(centres, points.shape) + rng.normal(0, 0.1, points.shape)
        types = rng.choice(["a", "b"], len(points))
        images.append(
            pd.DataFrame(points, columns=["x", "y"]).assign(type=types, Tissue=number + 1.0)
        )
    table = pd.concat(images).sample(frac=1, random_state=0)
    return table.assign(
        area=rng.poisson(9, len(table)), Ki67=rng.choice(["pos", "neg"], len(table))
    )


@pytest.mark.parametrize("n_images", [2, 60])
@pytest.mark.parametrize("kind", ["cells", "spots", "clumps", "points"])
def test_shuffled_images_under_an_unknown_name_are_never_pooled(kind, n_images, tmp_path):
    rng = np.random.default_rng(0)
    table = scattered(rng, kind, n_images)
    table.to_csv(tmp_path / "cells.csv", index=False)
    with pytest.raises(InputError, match="pass --sample-column Tissue"):
        read_cells(tmp_path / "cells.csv")
    other = scattered(rng, kind, 1).assign(sample="P2", Tissue=99.0)
    with pytest.raises(InputError, match="--sample-column sample --sample-column Tissue"):
        read_cells(pd.concat([table.assign(sample="P1"), other]))
    assert len(read_cells(other.drop(columns="sample"))) == len(other)


def test_images_within_a_sample_are_never_pooled_but_tiles_are(cells):
    table = cells.assign(sample=cells["sample"].str[:3], roi=cells["sample"].str[-1])
    with pytest.raises(InputError, match="--sample-column sample --sample-column roi"):
        read_cells(table)
    joined = read_cells(table, sample_column=["sample", "roi"])
    assert_same(joined, cells.assign(sample=cells["sample"].str.replace("_", "/")))
    tiled = table.assign(x=table["x"] + 1000 * (table["roi"] == "2"))
    assert read_cells(tiled)["sample"].nunique() == 2


def test_a_table_sorted_by_lineage_is_one_sample(cells):
    one = cells.query("sample == 'P01_1'").drop(columns="sample")
    table = one.assign(lineage=one["type"] == "immune").sort_values("lineage")
    assert read_cells(table)["sample"].nunique() == 1


def test_bad_coordinates_are_named_and_untyped_cells_counted(tmp_path):
    path = tmp_path / "cells.csv"
    path.write_text("x,y,type\n0,0,a\n1,1,NA\n2,inf,b\n")
    with pytest.raises(InputError, match=r"cells\.csv, row 4, column 'y'"):
        read_cells(path)
    path.write_text("x,y,type\n0,0,a\n1,1,NA\n2,2,b\n")
    with pytest.warns(AssaykitWarning, match="cells without a type.*row 3"):
        assert read_cells(path)["type"].tolist() == ["a", "b"]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_anndata_in_memory_and_on_disk(cells, tmp_path, storage):
    values = np.random.default_rng(0).normal(size=(len(cells), 3))
    obs = cells[["type", "sample"]].astype(object).astype("category")
    obs.index = pd.Index([f"c{at}" for at in obs.index], dtype=object)
    var = pd.DataFrame(index=pd.Index(["IL6", "TGFB1", "TNF"], dtype=object))
    adata = anndata.AnnData(
        storage(values), obs, var, obsm={"spatial": cells[["x", "y"]].to_numpy()}
    )
    adata.write_h5ad(tmp_path / "spots.h5ad")
    thresholded = cells.assign(type=np.where(values[:, 1] > 0.5, "high", "low"))
    for source in (adata, tmp_path / "spots.h5ad"):
        assert_same(read_cells(source), cells)
        assert_same(read_cells(source, value="TGFB1", threshold=0.5), thresholded)
        with pytest.raises(InputError, match="did you mean 'TGFB1'"):
            read_cells(source, value="TGFB", threshold=0.5)
    assert list(adata.obs.columns) == ["type", "sample"]
    del adata.obsm["spatial"]
    with pytest.raises(InputError, match="no coordinates"):
        read_cells(adata)


@pytest.mark.parametrize("name", ["Region", "spots", "frame", "Punch"])
def test_a_patient_s_images_are_never_pooled_but_zones_of_one_image_are(cells, name):
    table = cells.assign(sample=cells["sample"].str[:3], **{name: cells["sample"].str[-1]})
    with pytest.raises(InputError, match=f"--sample-column sample --sample-column {name}"):
        read_cells(table)
    zoned = cells.assign(**{name: cells["x"] > cells["y"]}).sort_values(["sample", name])
    assert read_cells(zoned)["sample"].nunique() == cells["sample"].nunique()


def test_measurements_that_are_whole_numbers_do_not_split_a_sample(cells):
    counts = np.arange(len(cells)) % 4
    table = cells.assign(**{"Num spots": counts, "Distance from region edge": counts, "g": counts})
    assert_same(read_cells(table), cells)


@pytest.mark.parametrize("split_cells", [0, 0.04])
def test_what_describes_the_cells_of_one_image_never_stops_it(split_cells):
    rng = np.random.default_rng(0)
    one = planted_tissues(n_patients=1, images_each=1, n_cells=1000)[0].drop(columns="sample")
    halves = one.sample(frac=split_cells, random_state=0)
    one = pd.concat([one, halves.assign(x=halves["x"] + 1)], ignore_index=True)
    stripes = np.array(["Tumor", "Stroma"])[(one["x"] // 30 % 2).astype(int)]
    described = {
        "Parent": stripes,
        "region": stripes,
        "ROI name 2": np.hypot(one["x"] - 200, one["y"] - 200) < 120,
        "fov": one["x"] // 150 * 3 + one["y"] // 150,
        "leiden": rng.integers(8, size=len(one)),
        "Library size": rng.poisson(60, len(one)),
        "fold": rng.choice(["train", "test"], len(one)),
    }
    for name, values in described.items():
        table = one.assign(**{name: values})
        for rows in table, table.sort_values(name):
            assert len(read_cells(rows)) == len(one)


@pytest.mark.parametrize("second", ["a few cells", "spots between"])
def test_a_second_image_is_noticed_though_small_or_between_the_first_s_spots(second):
    if second == "a few cells":
        table = planted_tissues(n_patients=1, n_cells=1000)[0]
        table = table.query("sample == 'P01_1' or (x < 80 and y < 80)")
    else:
        spots = scattered(np.random.default_rng(0), "spots", 1)[["x", "y", "type"]]
        between = spots.assign(x=spots["x"] + 0.5, y=spots["y"] + 0.5, sample="B")
        table = pd.concat([spots.assign(sample="A"), between])
    table.insert(0, "Name", np.resize(["Round", "Long", "Flat"], len(table)))
    table = table.rename(columns={"sample": "Slice no"}).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="pass --sample-column 'Slice no'"):
        read_cells(table)


def test_a_list_that_is_not_of_paths_is_refused(cells):
    for source in ([], [cells, cells]):
        with pytest.raises(InputError, match="cannot be read from a list"):
            read_cells(source)
