"""The comparison of feature families, as tables, findings and a report."""

import pandas as pd

from assaykit import validation
from assaykit.io.runs import Run
from assaykit.report.page import Page, Section, Table
from assaykit.spatial.options import COMPOSITION
from assaykit.spatial.wording import FAMILY_MEANINGS
from assaykit.validation import figures
from assaykit.validation.assessment import SELECTED, Assessment, Key
from assaykit.validation.wording import key_title, metric_title

N_CONFUSIONS_DRAWN = 3


def best_of_each_family(scores: Assessment) -> list[Key]:
    """Each family with its best model, the best first."""
    keys = [key for key in scores.fitted if key != SELECTED]
    best: dict[str, Key] = {}
    for key in sorted(keys, key=lambda key: -scores.value(scores.lead_metric, key)):
        best.setdefault(key[0], key)
    return list(best.values())


def write_comparison(run: Run, scores: Assessment) -> None:
    """Write the scores and each family's confusion matrix, and say what they show."""
    validation.write_scores(run, scores)
    best = best_of_each_family(scores)
    confusions = {key: scores.confusion(key) for key in best}
    run.write_table("confusions.tsv", pd.concat(confusions, names=["features", "model"]))
    run.found(*scores.findings())
    if scores.selection is None:
        run.found(f"The headline is {key_title(scores.headline)}, a choice fixed beforehand.")


def _family_table(scores: Assessment, best: list[Key]) -> Table:
    rows = [
        (
            key[0],
            FAMILY_MEANINGS.get(key[0], "All of them together"),
            key[1],
            scores.value(scores.lead_metric, key),
        )
        for key in best
    ]
    columns = ["family", "what it measures", "best model", metric_title(scores.lead_metric)]
    caption = "Taking each family's best model flatters it a little."
    return Table("Families of features", pd.DataFrame(rows, columns=columns), caption)


def comparison_page(scores: Assessment, features: Page) -> Page:
    """The scores, the page about the features, and then the details of each family."""
    best = best_of_each_family(scores)
    leading = [key for key in best if key[0] != COMPOSITION and key != scores.headline]
    drawn = [*leading[:N_CONFUSIONS_DRAWN], *(key for key in best if key[0] == COMPOSITION)]
    confusions = [figures.confusion(scores, key) for key in drawn]
    first, errors, *views = validation.score_sections(scores)
    first = Section(first.title, [_family_table(scores, best), *first.items])
    others = Section("Where the leading families and composition err", confusions)
    return Page(
        "Spatial classification",
        [first, errors, *features.sections, others, *views],
        f"{features.methods} {validation.score_methods(scores)}",
        [*validation.score_cautions(scores), *features.cautions],
        sorted([*features.citations, *validation.SCORE_CITATIONS]),
    )
