import pandas as pd
import pytest

from assaykit import InputError
from assaykit.stats.design import Encoding, as_text, check_rank

SHEET = pd.DataFrame(
    {"age": [50, 61, 47, 70, 33, 58], "stage": list("abcabc"), "site": list("xxxyyy")},
    index=[f"s{i}" for i in range(6)],
)


def design(frame):
    return Encoding.fit(frame).transform(frame)


def test_encoding_keeps_its_levels_for_new_samples():
    encoding = Encoding.from_json(Encoding.fit(SHEET[["age", "stage"]]).to_json())
    assert encoding.transform(SHEET.iloc[[2]]).iloc[0].to_dict() == {
        "age": 47,
        "stage=b": 0,
        "stage=c": 1,
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stage": list("abcabd")}, "'stage' is 'd' for sample 's5'"),
        ({"stage": list("ab abc")}, "'stage' is blank.*'s2'"),
        ({"age": [1, 2, "old", 4, 5, 6]}, "'age' is 'old' for sample 's2'"),
    ],
)
def test_bad_cells_are_named(change, message):
    with pytest.raises(InputError, match=message):
        Encoding.fit(SHEET).transform(SHEET.assign(**change))


def test_numbers_and_their_text_are_one_level():
    assert as_text(pd.Series([2, 2.0, " 2", "02", "", None])).tolist() == [
        *["2", "2", "2", "02"],
        *[None, None],
    ]


def test_confounded_columns_are_named_and_the_others_are_not():
    check_rank(design(SHEET[["age", "stage"]]), groups=SHEET["site"])
    with pytest.raises(InputError, match=r"^'site=y' is confounded with lab"):
        check_rank(design(SHEET), groups=SHEET["site"], groups_name="lab")
    with pytest.raises(InputError, match="covariates 'age', 'months' are confounded"):
        check_rank(design(SHEET.assign(months=SHEET["age"] * 12)))
    with pytest.raises(InputError, match="'dose' has one value"):
        check_rank(design(SHEET.assign(dose=1)))
