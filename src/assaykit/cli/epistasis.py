"""``assaykit epistasis``: mutation effects and their shifts between conditions."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from assaykit.cli.options import SchedulerOption, command, with_options
from assaykit.errors import UsageError

app = typer.Typer()


def _column(what: str) -> Any:
    return Option(metavar="NAME", help=f"The column of {what}. [default: found by name]")


ScoreColumn = Annotated[str | None, _column("scores")]
ReplicateColumn = Annotated[str | None, _column("replicates")]
Wildtypes = Annotated[
    Path | None,
    Option(metavar="FILE", help="Aligned FASTA, or letters by site. [default: inferred]"),
]
Condition = Annotated[
    str | None, Option(metavar="NAME", help="The condition of every variant, instead of a column.")
]
_BY_CONDITION = "X|NAME=X,..."


def _variant_columns(
    substitutions_column: Annotated[str | None, _column("substitutions")] = None,
    sequence_column: Annotated[str | None, _column("full sequences")] = None,
    condition_column: Annotated[str | None, _column("conditions")] = None,
) -> None:
    """The options of every command that reads variants."""


def _scan_options(
    design: Annotated[
        Path | None,
        Option(
            metavar="SHEET",
            help="A row per file (or pre_file and post_file), with condition, replicate, site_map.",
        ),
    ] = None,
    wildtypes: Wildtypes = None,
    first_site: Annotated[int, Option(help="The number of a sequence's first letter.")] = 1,
    min_count: Annotated[int, Option(help="Fewest reads before selection to score a row.")] = 100,
    clip: Annotated[
        str, Option(metavar="LOW,HIGH", help="Limits of scores from counts; or auto, or none.")
    ] = "auto",
    pre_count_column: Annotated[str | None, _column("counts before selection")] = None,
    post_count_column: Annotated[str | None, _column("counts after selection")] = None,
    replicate_column: ReplicateColumn = None,
) -> None:
    """The options of the commands that read a whole scan, as scores or as counts."""


def _options(given: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments as its workflow takes them."""
    options = {**given, **given["run"]}
    del options["run"]
    flags = [name for name in options if name.endswith("_column")]
    options["columns"] = {name.removesuffix("_column"): options.pop(name) for name in flags}
    for name in ("alpha", "wildtype_score", "phi_wt", "beta0"):
        if options.get(name) is not None and (name, options[name]) != ("wildtype_score", "fit"):
            options[name] = _by_condition(name, options[name])
    if "clip" in options:
        options["clip"] = _limits(options["clip"])
    return options


def _by_condition(name: str, text: str) -> float | dict[str, float]:
    try:
        if "=" not in text:
            return float(text)
        pairs = (part.rsplit("=", 1) for part in text.split(","))
        return {condition.strip(): float(value) for condition, value in pairs}
    except ValueError:
        raise UsageError(
            f"--{name.replace('_', '-')} cannot be {text!r}; give one number, or one for each "
            "condition, like Delta=0.5,BA1=0.3."
        ) from None


def _limits(text: str) -> tuple[float, float] | str | None:
    if text.lower() in ("auto", "none"):
        return None if text.lower() == "none" else "auto"
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise UsageError(f"--clip cannot be {text!r}; write it like -3.5,2.5, or none.") from None
    return low, high


@command(
    app,
    "fit",
    example="""assaykit epistasis fit scores.csv --reference Omicron_BA1 --out results
    assaykit epistasis fit --design design.csv --reference Omicron_BA1 --out results""",
)
@with_options(_variant_columns)
@with_options(_scan_options)
def fit(
    variants: Annotated[list[Path] | None, Argument(help="Tables of scores or counts.")] = None,
    reference: Annotated[
        str | None, Option(metavar="NAME", help="The condition that shifts are measured from.")
    ] = None,
    lasso: Annotated[float | None, Option(help="Weight on shifts. [default: chosen]")] = None,
    ridge: Annotated[float | None, Option(help="Weight on effects. [default: chosen]")] = None,
    alpha: Annotated[
        str | None,
        Option(metavar=_BY_CONDITION, help="Height of the curve. [default: fitted under a bound]"),
    ] = None,
    link: Annotated[
        Literal["sigmoid", "softplus", "identity"], Option(help="Curve from latent to score.")
    ] = "sigmoid",
    loss: Annotated[
        Literal["huber", "counts"], Option(help="Fit scores, or counts (negative binomial).")
    ] = "huber",
    floor: Annotated[float | None, Option(help="A soft lower limit on predictions.")] = None,
    q: Annotated[float, Option(help="Call shifts below this q-value.")] = 0.05,
    wildtype_score: Annotated[
        str | None,
        Option(metavar=f"fit|{_BY_CONDITION}", help="[default: 0 if the data agree, else fitted]"),
    ] = None,
    unit: Annotated[
        float | None, Option(help="Divide scores by this. [default: 1 for log2-like scores]")
    ] = None,
    huber_delta: Annotated[float, Option(help="Where the loss turns linear, in units.")] = 1.0,
    intercept_ridge: Annotated[
        float | None, Option(help="Weight that ties conditions' intercepts. [default: 0.001]")
    ] = None,
    init: Annotated[
        Path | None, Option(metavar="MODEL", help="Start from a model, or a folder from convert.")
    ] = None,
    form: Annotated[
        Literal["current", "0.4.0"], Option(help="Which of multidms's objectives to minimise.")
    ] = "current",
    multidms_sites: Annotated[
        bool, Option("--multidms-sites", help="Leave out the variants that multidms does.")
    ] = False,
    folds: Annotated[
        int | None, Option(help="Fifths held out in turn, 1 to 5. [default: by size]")
    ] = None,
    tolerance: Annotated[float, Option(help="Stop at this KKT residual.")] = 1e-7,
    max_sweeps: Annotated[int, Option(help="Give up after this many sweeps.")] = 10_000,
    score_column: ScoreColumn = None,
    weight_column: Annotated[str | None, _column("weights")] = None,
    scheduler: SchedulerOption = None,
    **run: Any,
) -> Any:
    """Fit shared mutation effects, and call the shifts between conditions."""
    options = _options(locals())
    from assaykit.epistasis.workflow import run_fit

    return run_fit(options.pop("variants") or [], **options)


@command(app, "score", example="assaykit epistasis score --design design.csv --out scores")
@with_options(_variant_columns)
@with_options(_scan_options)
def score(
    counts: Annotated[
        list[Path] | None, Argument(help="Tables with pre_count and post_count.")
    ] = None,
    **run: Any,
) -> Any:
    """Turn read counts before and after selection into functional scores."""
    options = _options(locals())
    from assaykit.epistasis.workflow import run_score

    return run_score(options.pop("counts") or [], **options)


@command(app, "predict", example="assaykit epistasis predict results new.csv --out predictions")
@with_options(_variant_columns)
def predict(
    model: Annotated[Path, Argument(help="A model, or a folder from fit or convert.")],
    variants: Annotated[list[Path], Argument(help="Tables of variants.")],
    condition: Condition = None,
    site_map: Annotated[
        Path | None, Option(metavar="FILE", help="From sequential_site to reference_site.")
    ] = None,
    score_column: ScoreColumn = None,
    **run: Any,
) -> Any:
    """Predict the scores of new variants."""
    options = _options(locals())
    from assaykit.epistasis.workflow import run_predict

    return run_predict(**options)


@command(
    app,
    "convert",
    example="""assaykit epistasis convert mutations_df.csv --dataset rep-2 --lasso 4e-5 \\
    --theta-scale 7.4 --theta-bias -3.4 --phi-wt -0.4 --variants scores.csv --out converted""",
)
@with_options(_variant_columns)
def convert(
    mutations: Annotated[Path, Argument(help="The mutation table of multidms 0.4.0.")],
    theta_scale: Annotated[float, Option(help="The range of its sigmoid.")],
    theta_bias: Annotated[float, Option(help="The lower asymptote of its sigmoid.")],
    phi_wt: Annotated[
        str | None, Option(metavar=_BY_CONDITION, help="The wildtypes' latent.")
    ] = None,
    beta0: Annotated[
        str | None, Option(metavar=_BY_CONDITION, help="Instead: beta_naught plus alpha_d.")
    ] = None,
    dataset: Annotated[
        str | None, Option(metavar="NAME", help="Which fit, if the table holds several.")
    ] = None,
    lasso: Annotated[float | None, Option(help="Which lasso weight, likewise.")] = None,
    reference: Annotated[
        str | None, Option(metavar="NAME", help="The fit's reference. [default: from the table]")
    ] = None,
    calibrate: Annotated[
        bool, Option("--calibrate", help="Set theta_bias so that the wildtype scores 0.")
    ] = False,
    variants: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Scores on which to compare the forms.")
    ] = None,
    replicate: Annotated[
        str | None, Option(metavar="NAME", help="Use only this replicate's variants.")
    ] = None,
    condition: Condition = None,
    wildtypes: Wildtypes = None,
    score_column: ScoreColumn = None,
    replicate_column: ReplicateColumn = None,
    **run: Any,
) -> Any:
    """Convert multidms 0.4.0 parameters to the current form, and verify the files."""
    options = _options(locals())
    from assaykit.epistasis.workflow import run_convert

    return run_convert(**options)
