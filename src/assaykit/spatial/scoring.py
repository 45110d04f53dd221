"""The comparison of feature families, as tables, findings and a report."""

import pandas as pd

from assaykit import validation
from assaykit.io.runs import Run
from assaykit.report.page import Page, Section
from assaykit.spatial.options import COMPOSITION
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
    best, lead = best_of_each_family(scores), scores.lead_metric
    confusions = {key: scores.confusion(key) for key in best}
    run.write_table("confusions.tsv", pd.concat(confusions, names=["features", "model"]))
    run.found(*scores.findings())
    if scores.selection is None:
        ranking = ", ".join(f"{key[0]} {scores.value(lead, key):.3f}" for key in best)
        run.found(
            f"That headline was fixed beforehand ({key_title(scores.headline)}). With its best "
            f"model, which flatters, each family has {metric_title(lead)}: {ranking}."
        )


def comparison_page(scores: Assessment, features: Page) -> Page:
    """The scores, followed by the page about the features."""
    best = best_of_each_family(scores)
    leading = [key for key in best if key[0] != COMPOSITION and key != scores.headline]
    drawn = [*leading[:N_CONFUSIONS_DRAWN], *(key for key in best if key[0] == COMPOSITION)]
    confusions = [figures.confusion(scores, key) for key in drawn]
    sections = validation.score_sections(scores)
    sections.insert(2, Section("Where the leading families and composition err", confusions))
    return Page(
        "Spatial classification",
        [*sections, *features.sections],
        f"{features.methods} {validation.score_methods(scores)}",
        [*validation.score_cautions(scores), *features.cautions],
        sorted([*features.citations, *validation.SCORE_CITATIONS]),
    )
