import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from assaykit import InputError
from assaykit.spatial import read_cells

POINTS = [[-1.8031, -2.3678], [3.2, 1.5e-05], [-4e-3, 7.0]]
PLAIN = "-1.8031,-2.3678\n3.2,1.5e-05\n-4e-3,7\n"
COMPLEX = "-1.8031-2.3678i,3.2+1.5e-05i,-4e-3+7i\n"


def write(folder, tag="a", positions=PLAIN, types="1\n2\n1\n"):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (("Pos", positions), ("Types", types)):
        data = content if isinstance(content, bytes) else content.encode()
        (folder / f"{name}_{tag}.dat").write_bytes(data)
    return folder / f"Pos_{tag}.dat"


@pytest.mark.parametrize(
    "positions",
    [
        PLAIN,
        COMPLEX,
        COMPLEX.replace(",", "\n"),
        COMPLEX.replace("+7i", " + 7j,"),
        "x,y\r\n\r\n" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        "\ufeff" + PLAIN.replace(",", "; ").strip(),
        gzip.compress(COMPLEX.encode()),
    ],
)
@pytest.mark.parametrize("types", ["1\n2\n1\n", "1,2,1", "1.0000e+00\n2.0\n1"])
def test_both_dialects_give_the_same_cells(tmp_path, positions, types):
    cells = read_cells(write(tmp_path, positions=positions, types=types))
    assert list(cells.columns) == ["x", "y", "type", "sample"]
    assert cells[["x", "y"]].to_numpy().tolist() == POINTS
    assert cells["type"].tolist() == ["1", "2", "1"]


def test_real_files_match_the_cohort_table(shared, adhesion):
    cells = read_cells(shared / "spatial" / "raw")
    assert set(cells["sample"]) == {"91", "400"}
    for (sample, kind), part in cells.groupby(["sample", "type"]):
        np.testing.assert_allclose(
            part[["x", "y"]], adhesion(int(sample))[int(kind) - 1], atol=1e-9
        )


def test_samples_are_named_and_never_pooled(tmp_path):
    write(tmp_path / "run", "0000100", COMPLEX, "2\n2\n2")
    write(tmp_path / "run", "5000000", COMPLEX)
    write(tmp_path / "ParamSweep_7_Output", "0.0_0.0_0.21")
    for parent in ("first", "second"):
        write(tmp_path / parent / "ParamSweep_1_Output")
    write(tmp_path, "0.1_0.2_0.3")
    write(tmp_path, "0.1_0.2_0.4")
    types = read_cells(tmp_path).groupby("sample")["type"].sum()
    assert set(types) == {"121"}
    assert set(types.index) == {
        *("run", "7", "0.1_0.2_0.3", "0.1_0.2_0.4"),
        *("first/ParamSweep_1_Output", "second/ParamSweep_1_Output"),
    }
    with pytest.raises(InputError, match="both hold a sample named '7'"):
        read_cells(
            [tmp_path / "ParamSweep_7_Output", write(tmp_path / "b" / "ParamSweep_7_Output")]
        )


@pytest.mark.parametrize(
    ("positions", "types", "message"),
    [
        ("0,0\n\n1,nan\n", "1\n2", r"Pos_a.dat, row 3 holds '1,nan'"),
        ("0,0\n1e999,1\n", "1\n2", "row 2"),
        ("1+2i,NaN+NaNi", "1\n2", "row 1, value 2"),
        ("NaN+NaNi,1+2i", "1\n2", "row 1, value 1"),
        ("1,5;2,5\n", "1", "two finite numbers"),
        (PLAIN, "1\n2\n", r"has 3 cells, but .*Types_a.dat has 2: Pos_a.dat, row 3"),
        (COMPLEX, "1\n2\n1\n1", "Types_a.dat, row 4"),
        (PLAIN, "1\n1.5\n1", r"Types_a.dat, row 2 holds '1.5'"),
        (gzip.compress(PLAIN.encode())[:-9], "1\n2\n1", "truncated"),
    ],
)
def test_damage_is_named_with_its_file_and_row(tmp_path, positions, types, message):
    with pytest.raises(InputError, match=message):
        read_cells(write(tmp_path, positions=positions, types=types))


def test_a_missing_partner_or_the_wrong_file_is_explained(tmp_path):
    positions = write(tmp_path)
    with pytest.raises(InputError, match="Give its Pos_ file"):
        read_cells(tmp_path / "Types_a.dat")
    (tmp_path / "Types_a.dat").unlink()
    with pytest.raises(InputError, match=r"no Types_a\.dat"):
        read_cells(positions)


pieces = st.sampled_from([*"0129.,;+-eEij \t\n\r\0_()−١²", "nan", "inf", "1e400", "\x1c", "\u2028"])


@st.composite
def damaged(draw, originals):
    text = draw(st.sampled_from(originals))
    start, cut = draw(st.integers(0, len(text))), draw(st.integers(0, 6))
    insert = draw(st.lists(pieces, max_size=4).map("".join).map(str.encode) | st.binary(max_size=3))
    return text[:start].encode() + insert + text[start + cut :].encode()


@settings(max_examples=300)
@given(damaged([PLAIN, COMPLEX, ""]), damaged(["1\n2\n1\n", "1,2,1", ""]))
@example(b"\x1f\x8b", b"")
def test_fuzzed_files_give_finite_cells_or_an_input_error(tmp_path_factory, positions, types):
    folder = tmp_path_factory.getbasetemp() / "fuzzed"
    try:
        cells = read_cells(write(folder, positions=positions, types=types))
    except InputError as error:
        assert "_a.dat" in str(error)
    else:
        assert np.isfinite(cells[["x", "y"]].to_numpy()).all()
        assert pd.to_numeric(cells["type"]).notna().all()
