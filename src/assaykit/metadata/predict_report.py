"""What a run of predictions says, in sentences and on its page."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from assaykit.metadata.model import TextModel
from assaykit.report import figures
from assaykit.report.figure import GREY, PALETTE
from assaykit.report.page import Page, Section, Table

COLUMNS = ["label", "probability", "words", "familiarity", "abstention"]
EXAMPLES_SHOWN = 1000
BINS = np.linspace(0, 1, 41)


@dataclass
class Tally:
    """What the report needs of the records that have streamed past."""

    calls: Counter[str] = field(default_factory=Counter)
    abstentions: Counter[str] = field(default_factory=Counter)
    histogram: np.ndarray = field(default_factory=lambda: np.zeros(len(BINS) - 1))
    examples: pd.DataFrame | None = None

    def add(self, answers: pd.DataFrame) -> None:
        decided = answers["abstention"] == ""
        self.calls.update(answers[decided].groupby("label")["records"].sum().to_dict())
        self.abstentions.update(answers[~decided].groupby("abstention")["records"].sum().to_dict())
        self.histogram += np.histogram(
            answers["probability"][decided], BINS, weights=answers["records"][decided]
        )[0]
        if self.examples is not None:
            answers = pd.concat([self.examples, answers.nlargest(EXAMPLES_SHOWN, "records")])
            answers["records"] = answers.groupby("text")["records"].transform("sum")
        self.examples = (
            answers.drop_duplicates("text")
            .nlargest(EXAMPLES_SHOWN, "records")
            .reset_index(drop=True)
        )

    @property
    def counts(self) -> pd.Series:
        """Records by label, then by the reason for giving none."""
        abstained = {f"no label: {why}": count for why, count in self.abstentions.most_common()}
        counts = pd.Series(dict(self.calls.most_common()) | abstained, name="records")
        return counts.rename_axis("label")

    @property
    def bins(self) -> pd.DataFrame:
        edges = BINS.round(3)
        return pd.DataFrame(
            {"from": edges[:-1], "to": edges[1:], "records": self.histogram.astype(int)}
        )


def predict_findings(tally: Tally) -> list[str]:
    calls = ", ".join(f"{count:,} {name}" for name, count in tally.calls.most_common(6))
    calls += f" and {len(tally.calls) - 6} more classes" if len(tally.calls) > 6 else ""
    labelled = f"Labelled {tally.calls.total():,} of {tally.counts.sum():,} records"
    reasons = " and ".join(f"{count:,} ({why})" for why, count in tally.abstentions.most_common())
    return [
        f"{labelled}: {calls}." if calls else f"{labelled}.",
        *[f"Gave no label to {reasons}."] * bool(reasons),
    ]


def predict_page(model: TextModel, tally: Tally, limits: dict[str, float]) -> Page:
    assert tally.examples is not None
    two = len(model.classes) == 2 and not model.many_labels
    probability = f"probability of {model.classes[-1]!r}" if two else "probability of the label"
    spread = figures.lines(
        "How sure the model is",
        {"records": ((BINS[1:] + BINS[:-1]) / 2, tally.histogram)},
        x_title=probability,
        y_title="records",
        half_width=True,
    )
    spread.traces[0] = {key: spread.traces[0][key] for key in "xy"} | {"type": "bar"}
    counts = tally.counts.head(30)
    totals = figures.bars("Records by label", counts, value_title="records", half_width=True)
    totals.traces[0]["marker"]["color"] = [
        PALETTE[0] if name in tally.calls else GREY for name in counts.index
    ]
    items: list[Any] = [
        totals,
        spread,
        Table(
            "The commonest texts",
            tally.examples.query("text != ''")[["records", "text", *COLUMNS]]
            .round(2)
            .rename(
                columns={
                    "probability": probability,
                    "words": "words behind it",
                    "abstention": "why no label",
                }
            ),
            "Read some of these before you use the labels. Familiarity is the share of a text's "
            "words and word parts that were seen in training.",
            "predictions.tsv",
        ),
    ]
    embeddings = f"{str(model.encoder).partition('@')[0]} embeddings"
    features = {"tfidf": "TF-IDF", "embedding": embeddings, "both": f"TF-IDF and {embeddings}"}
    unsure = f" Nor was one given below a probability of {limits['min_probability']:g}."
    about_hosts = (
        ": a sample with no host may come from soil or a door handle, and be called human for the "
        "word 'hospital'. Train with --negatives to teach such cases"
    )
    return Page(
        "Predicted labels",
        [Section("Labels", items)],
        f"Each record's text was scored by a saved logistic model on "
        f"{features[model.setting.features]}. No label was given where the text was empty, or "
        "where less than "
        f"{limits['min_familiarity']:.0%} of its words and character n-grams had been seen in "
        f"training.{unsure if limits['min_probability'] else ''} The "
        "words shown are those that add most to the label's TF-IDF score.",
        cautions=[
            "The model's test score holds for records like the labelled ones. Records often lack a "
            f"label because they differ{about_hosts if 'human' in model.classes else ''}."
        ],
    )
