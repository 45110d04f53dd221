import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assaykit import InputError
from assaykit.epistasis.notation import LETTERS, parse, sequence_matrix, site_label, site_order


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("D614G  N501Y ", "N501Y D614G"),
        ("d614g", "D614G"),
        ("D614G,N501Y", "N501Y D614G"),
        ("D614G+N501Y", "N501Y D614G"),
        ("P215L -214aE R214* M-2- --1A", "M-2- --1A R214* -214aE P215L"),
        ("p.[Tyr91Leu;Lys199Tyr]", "Y91L K199Y"),
        ("p.(Asn1Ter)", "N1*"),
        ("p.Asn1*", "N1*"),
        ("p.Gly12del", "G12-"),
        ("p.[Ala5=;Gly12Asp]", "G12D"),
        ("SA108D:SN144*", "A109D N145*"),
        ("A007C", "A7C"),
        *((same, "") for same in ("", " ", "wt", "WT", "p.=", "p.(=)", "_wt", "A5A", None)),
        (float("nan"), ""),
    ],
)
def test_each_notation_gives_the_same_substitutions(written, meant):
    assert parse([written]).text().tolist() == [meant]


@pytest.mark.parametrize(
    "written", ["614G", "D614", "E214a", "D614GG", "X5A", "p.Gly12fs", "p.Foo3Ala", "c.76A>T", 7.5]
)
def test_a_malformed_substitution_is_refused_with_its_row(written):
    with pytest.raises(InputError, match=r"row 2\b.*not a substitution"):
        parse(["A1C", written])


def test_two_substitutions_at_one_site_are_refused_with_the_row():
    with pytest.raises(InputError, match="row 3: A1C and A1D are two substitutions at site 1"):
        parse(["A1C", "A1D", "A1C G2T A01D"])


def test_sites_sort_by_number_and_then_suffix():
    sites = ["-2", "3", "214", "214a", "214b", "1000"]
    assert sorted(set(sites), key=site_order) == sites


FRAGMENTS = [*"AGSpx*-=.,;:[]() \t0192", "p.", "Ala", "Ter", "del", "wt", "٣", "ſ", "\ud800", "\0"]
SOUP = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)
CELLS = st.one_of(SOUP, st.text(max_size=12), st.none(), st.floats(), st.binary(max_size=4))


@settings(max_examples=400)
@given(st.lists(CELLS, max_size=4))
def test_any_text_parses_to_a_fixed_point_or_is_an_input_error(cells):
    with contextlib.suppress(InputError):
        sequence_matrix(cells, str)
    try:
        once = parse(cells).text().tolist()
    except InputError:
        return
    assert len(once) == len(cells)
    assert parse(once).text().tolist() == once


SITES = st.tuples(st.integers(-50, 2000), st.sampled_from(["", "a", "b"]))
CHANGES = st.lists(st.sampled_from(LETTERS), min_size=2, max_size=2, unique=True)


@given(st.dictionaries(SITES, CHANGES, max_size=6))
def test_valid_substitutions_survive_in_order_of_site(changes):
    names = {site: f"{old}{site[0]}{site[1]}{new}" for site, (old, new) in changes.items()}
    assert parse([" ".join(names.values())]).text()[0].split() == [names[s] for s in sorted(names)]


def test_sites_saved_as_decimal_numbers_are_the_same_sites():
    for written in (
        "214",
        " 214.0",
        "2.14e+02",
        "2.140000000000000000E+02",
        "214,0",
        "+214",
        214.0,
    ):
        assert site_label(written) == "214"
    assert [site_label(site) for site in ("1e+00", "1E", "-2.0")] == ["1", "1e", "-2"]
    for written in ("214.1", "1,000", "1e999"):
        with pytest.raises(InputError, match="not a site"):
            site_label(written)
