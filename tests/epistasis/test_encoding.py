import numpy as np
import pandas as pd
import pytest

from assaykit import InputError, notices
from assaykit.epistasis.scan import prepare


def table(*rows):
    return pd.DataFrame(rows, columns=["condition", "aa_substitutions"]).assign(func_score=-1.0)


HOMOLOGS = table(
    ("ref", "A1C"), ("ref", "A1D G2*"), ("b", "D1C"), ("b", "D1A"), ("b", "G2- -2aE"), ("b", "")
)


def encoded(scan):
    names, n = scan.encoding.mutations.index, scan.design.n_conditions
    z = scan.design.matrix.toarray().reshape(len(scan.design), -1, n).sum(axis=2)
    keys = zip(scan.table["condition"], scan.table["aa_substitutions"], strict=True)
    return {
        k: dict(zip(names[r != 0], r[r != 0], strict=True)) for k, r in zip(keys, z, strict=True)
    }


def test_substitutions_edit_the_bundle():
    scan = prepare(HOMOLOGS, reference="ref")
    assert encoded(scan) == {
        ("ref", "A1C"): {"A1C": 1},
        ("ref", "A1D G2*"): {"A1D": 1, "G2*": 1},
        ("b", "D1C"): {"A1C": 1, "A1D": -1},
        ("b", "D1A"): {"A1D": -1},
        ("b", "G2- -2aE"): {"G2-": 1, "-2aE": 1},
        ("b", ""): {},
    }
    assert scan.encoding.mutations.index[scan.encoding.bundles[:, 1]].tolist() == ["A1D"]


def test_given_wildtypes_add_differences_that_no_variant_shows():
    wildtypes = {"ref": {1: "A", 2: "G", "2a": "-", 3: "K"}, "b": "DGR"}
    encoding = prepare(HOMOLOGS, reference="ref", wildtypes=wildtypes).encoding
    assert encoding.mutations.index[encoding.bundles[:, 1]].tolist() == ["A1D", "K3R"]
    with pytest.raises(InputError, match=r"row 3\b.*D1C does not start from the wildtype of 'b'"):
        prepare(HOMOLOGS, reference="ref", wildtypes={"b": "EG"})


def test_multidms_rules_drop_and_count_rows():
    variants = pd.concat([HOMOLOGS, table(("ref", "K3R"), ("b", "R3C"), ("b", "G2C"))])
    with notices.collect() as raised:
        scan = prepare(variants, reference="ref", multidms_sites=True)
    assert sorted(raised.dropped.values()) == [1, 2]
    assert scan.encoding.mutations.index.tolist() == ["A1D", "A1C", "G2C", "G2*"]
    assert len(prepare(variants, reference="ref").design) == len(variants)


def test_identical_variants_are_averaged_by_weight_in_any_spelling():
    variants = table(("a", "A1C G2T"), ("a", "G2T A1C"), ("a", "p.[Ala1Cys;Gly2Thr]"), ("a", "A1D"))
    merged = prepare(variants.assign(func_score=[0, 3, 9, 1], weight=[2, 1, 0, 1])).table
    row = merged.set_index("n_rows").loc[2]
    assert (len(merged), row["func_score"], row["weight"]) == (2, 1, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"aa_substitutions": ["A1C", "A1D", "G1C"]}, r"row 3\b.*G1C conflicts with A1C.*row 1\b"),
        ({"func_score": [0, "low", 1]}, r"row 2\b.*not a finite number"),
        ({"func_score": np.nan}, "no row has a score"),
        ({"func_score": [0, 1, np.inf]}, r"row 3\b.*not a finite number"),
        ({"weight": [1, -1, 1]}, r"row 2\b.*at least 0"),
        ({"condition": ["a", None, "a"]}, r"row 2\b.*condition is empty"),
        ({"condition": ["a", "b", "a"]}, "--reference"),
        ({"aa_substitutions": ""}, "nothing to fit"),
    ],
)
def test_bad_tables_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        prepare(table(("a", "A1C"), ("a", "A1D"), ("a", "A1E")).assign(**change))


def test_encoding_equals_multidms(data):
    def read(name):
        return pd.read_csv(data / name, keep_default_na=False)

    variants = read("spike_delta_ba1_10k.csv.gz")
    scan = prepare(variants, reference="Omicron_BA1-2", multidms_sites=True)
    theirs = read("reference/multidms120_10k_variants.csv.gz")
    theirs = theirs.set_index(["condition", "aa_substitutions"])
    ours = scan.table.astype({"condition": str}).set_index(["condition", "aa_substitutions"])
    assert len(ours) == len(theirs)
    theirs, names = theirs.loc[ours.index], scan.encoding.mutations.index.to_numpy()
    np.testing.assert_allclose(ours["func_score"], theirs["func_score"], atol=1e-12)
    z, bundles = scan.design.matrix, [set(names[own]) for own in scan.encoding.bundles.T]
    for row, expected in enumerate(theirs["var_wrt_ref"]):
        changed = set(names[z.indices[z.indptr[row] : z.indptr[row + 1]] // 2])
        assert bundles[scan.design.condition[row]] ^ changed == set(expected.split())
    seen = read("reference/multidms120_10k_times_seen.csv.gz").set_index("mutation")
    assert set(seen.index) == set(names)
    columns = [f"times_seen_{name}" for name in scan.encoding.conditions]
    np.testing.assert_array_equal(scan.design.times_seen, seen.loc[names, columns])
