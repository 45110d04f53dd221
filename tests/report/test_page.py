import numpy as np
import pandas as pd

from assaykit.io.provenance import new_record
from assaykit.report.figure import Figure
from assaykit.report.figures import bars, heatmap, histogram, lines, scatter
from assaykit.report.page import Page, Section, Table, render

HOSTILE = "</script><a href='x'>é</a><img src=x onerror=\"window.hacked=1\">"


def page_of(*items):
    page = Page(HOSTILE, [Section(HOSTILE, [HOSTILE, *items])], HOSTILE, [HOSTILE], [HOSTILE])
    return render(page, [HOSTILE], [HOSTILE], new_record("test", {HOSTILE: HOSTILE}))


def every_kind():
    x, names = np.arange(50.0), [HOSTILE, "b"] * 25
    return [
        scatter(HOSTILE, x, x, groups=names, names=names, x_title=HOSTILE, caption=HOSTILE),
        scatter("values", x, x, values=x, value_title=HOSTILE, to_scale=True),
        lines("lines", {HOSTILE: (x, x), "b": (x, np.full(50, np.nan))}),
        bars("bars", pd.Series([1.0, -2.0], names[:2]), low=[0, -3], high=[2, -1]),
        heatmap("heat", pd.DataFrame(np.eye(2), names[:2], names[:2]), cell_format=".0f"),
        histogram("histogram", {HOSTILE: x, "b": x + 1}),
    ]


def test_figures_follow_plotlys_schema():
    assert [len(figure.to_plotly().data) for figure in every_kind()] == [2, 1, 2, 1, 1, 2]


def test_a_page_works_offline_and_shows_names_as_text(browse, tmp_path):
    rows = pd.DataFrame(
        {HOSTILE: [HOSTILE, *map(str, range(39))], "p": np.geomspace(1e-300, 1, 40)}
    )
    (tmp_path / "report.html").write_text(page_of(*every_kind(), Table(HOSTILE, rows)), "utf-8")
    page = browse(tmp_path / "report.html")
    assert page.locator(".js-plotly-plot").count() == 6
    assert page.locator(".legendtext").first.text_content() == HOSTILE
    assert page.locator("[data-title*='loud']").count() == 0
    page.fill("input", "script")
    assert page.locator("td").all_text_contents() == [HOSTILE, "1.0e-300"]
    with page.expect_download() as download:
        page.locator(".download").first.click()
    assert download.value.path().read_text("utf-8").startswith("<svg")


def test_a_page_stays_under_15_mb():
    x = np.arange(2e6)
    huge = Figure("unthinned", [{"type": "scatter", "x": x, "y": x}])
    html = page_of(huge, scatter("thinned", x, x), Table("long", pd.DataFrame({"x": x})))
    assert len(html.encode()) < 15e6 and "5,000 of 2,000,000 points" in html
