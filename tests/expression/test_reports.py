import pytest

from assaykit import expression
from assaykit.expression.simulate import simulate_study
from assaykit.io.tables import write_table

HOSTILE = "=<img src=x onerror=alert(1)>"


@pytest.mark.parametrize(
    ("workflow", "options"),
    [
        ("explore", {}),
        ("correct", {}),
        ("run", {"folds": 2, "autoencoder": {"epochs": 1, "latent_dim": 4}}),
    ],
)
def test_hostile_names_stay_text(browse, tmp_path, workflow, options):
    study = simulate_study(40, 30, n_batches=2)
    write_table(study.expression.add_prefix(HOSTILE).T.add_prefix(HOSTILE), tmp_path / "x.tsv")
    sheet = (HOSTILE + study.samples[["batch", "label"]]).add_prefix(HOSTILE, axis=0)
    columns = {role: HOSTILE + role for role in sheet}
    outcome = getattr(expression, workflow)(
        tmp_path / "x.tsv", sheet.add_prefix(HOSTILE), **columns, **options, out=tmp_path / "out"
    )
    assert HOSTILE in browse(outcome.folder / "report.html").inner_text("main")
    for path in outcome.folder.glob("*.tsv"):
        cells = path.read_text("utf-8").replace("\n", "\t").split("\t")
        assert not [cell for cell in cells if cell.startswith("=")], path.name
