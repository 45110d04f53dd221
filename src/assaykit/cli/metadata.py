"""``assaykit metadata``: train, compare and predict."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from assaykit.cli.options import BackendOption, DeviceOption, SchedulerOption, command

app = typer.Typer()

Records = Annotated[
    list[Path],
    Argument(help="BioSample, Datasets, SRA, ENA, BV-BRC or GEO downloads, or any table."),
]
IdOption = Annotated[
    str | None, Option(metavar="COL", help="The column that names a sample. [default: accession]")
]
StrictOption = Annotated[
    bool, Option("--strict", help="Score no sample whose project is in training.")
]
MovedModel = Annotated[
    str | None,
    Option(metavar="NAME|DIR", help="Where the embedding model is now, if it has moved."),
]


def _column(help: str) -> Any:
    return Option(metavar="COL", help=help)


@command(
    app,
    "train",
    example="""assaykit metadata train biosample_result.xml --out hosts
    assaykit metadata train gsm.csv --label tissue --text title --group-by gse --out tissue""",
)
def train(
    records: Records,
    *,
    label: Annotated[
        str | None, _column("The column to learn. [default: is the host human?]")
    ] = None,
    text: Annotated[
        list[str] | None,
        _column(
            "A free-text column; repeat for more. [default: host comments, isolation source, "
            "comments]"
        ),
    ] = None,
    group_by: Annotated[
        str | None, _column("The project or study column, or none. [default: BioProject]")
    ] = None,
    id: IdOption = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="Of two classes, the one that F1 describes.")
    ] = None,
    decisions: Annotated[
        Path | None,
        Option(metavar="FILE", help="An edited decisions.tsv, to override how values are read."),
    ] = None,
    negatives: Annotated[
        list[Path] | None, Option(metavar="FILE", help="More records, all of the negative class.")
    ] = None,
    drop_rare: Annotated[
        bool, Option("--drop-rare", help="Leave out classes with fewer than 4 groups.")
    ] = False,
    preset: Annotated[
        Literal["default", "classic"],
        Option(help="classic: PubMedBERT alone, with the textbook self-training."),
    ] = "default",
    model: Annotated[
        str | None,
        Option(
            metavar="NAME|DIR",
            help="The embedding model, pubmedbert, or none for TF-IDF alone. [default: "
            "all-MiniLM-L6-v2]",
        ),
    ] = None,
    features: Annotated[
        Literal["both", "embedding", "tfidf"] | None,
        Option(help="What the classifier reads. [default: both]"),
    ] = None,
    max_tokens: Annotated[int, Option(help="Longer texts are cut before embedding.")] = 256,
    precision: Annotated[
        Literal["auto", "float32", "bfloat16", "float16"], Option(help="Of the embedding model.")
    ] = "auto",
    similarity: Annotated[
        float, Option(help="The cosine from which texts are near-duplicates.")
    ] = 0.98,
    max_group_share: Annotated[
        float, Option(help="Common texts join projects up to this share of all texts.")
    ] = 0.05,
    split: Annotated[
        Path | None,
        Option(metavar="FILE", help="Another run's split.tsv, or a table of accession and split."),
    ] = None,
    new_split: Annotated[
        bool, Option("--new-split", help="Discard this folder's frozen split.")
    ] = False,
    strict: StrictOption = False,
    prepare_only: Annotated[
        bool, Option("--prepare-only", help="Stop after the labels, split and leakage checks.")
    ] = False,
    weights: Annotated[
        Literal["distinct", "counts"] | None,
        Option(help="Count a repeated text once, or per sample. [default: distinct]"),
    ] = None,
    folds: Annotated[int, Option(help="Folds of cross-validation.")] = 5,
    c: Annotated[
        list[float] | None,
        Option("--c", help="An inverse penalty to try; repeat for more. [default: a grid]"),
    ] = None,
    self_training: Annotated[
        bool, Option(help="Try learning from the unlabelled records too.")
    ] = True,
    target_precision: Annotated[
        float, Option(help="The precision that pseudo-labels must reach.")
    ] = 0.98,
    device: DeviceOption = "auto",
    backend: BackendOption = "auto",
    scheduler: SchedulerOption = None,
    **run: Any,
) -> Any:
    """Learn a label from the free text of sample records. The test set is set aside, unscored."""
    given = dict(locals())
    from assaykit.metadata.workflow import run_train

    given |= {"Cs": given.pop("c"), "text": text or (), "negatives": negatives or ()}
    del given["run"]
    return run_train(**given, **run, load_result=False)


@command(app, "compare", example="assaykit metadata compare hosts", has_out=False)
def compare(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="The output of train; results go there too.")
    ],
    *,
    strict: StrictOption = False,
    model: MovedModel = None,
    device: DeviceOption = "auto",
    scheduler: SchedulerOption = None,
    **run: Any,
) -> Any:
    """Score both stages on the frozen test set. Every use is logged."""
    from assaykit.metadata.comparison import run_compare

    return run_compare(
        folder, strict=strict, model=model, device=device, scheduler=scheduler, **run
    )


@command(app, "predict", example="assaykit metadata predict hosts/model new.xml.gz --out labelled")
def predict(
    classifier: Annotated[
        Path, Argument(metavar="MODEL", help="A saved model, or the output of train.")
    ],
    records: Records,
    *,
    text: Annotated[
        list[str] | None, _column("A free-text column; repeat for more. [default: as in training]")
    ] = None,
    id: IdOption = None,
    threshold: Annotated[
        str, Option(metavar="P|tuned", help="Of two classes, call the positive one from here.")
    ] = "0.5",
    min_probability: Annotated[
        float, Option(help="Abstain when the label is less probable.")
    ] = 0.0,
    min_familiarity: Annotated[
        float, Option(help="Abstain when less of the text was seen in training.")
    ] = 0.5,
    model: MovedModel = None,
    precision: Annotated[
        Literal["auto", "float32", "bfloat16", "float16", "int8"],
        Option(help="Of the embedding model."),
    ] = "auto",
    device: DeviceOption = "auto",
    scheduler: SchedulerOption = None,
    **run: Any,
) -> Any:
    """Give any number of records a label, a probability and the words behind it."""
    given = dict(locals())
    from assaykit.metadata.prediction import run_predict

    given["text"] = text or ()
    del given["run"]
    return run_predict(**given, **run)
