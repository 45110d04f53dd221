"""``assaykit demo``."""

from typing import Annotated, Any, Literal

import typer

from assaykit.cli.options import command

app = typer.Typer()

Analysis = Literal["activity", "expression", "epistasis", "spatial", "metadata"]


@command(app, "demo", example="assaykit demo --out demo")
def demo(
    analysis: Annotated[Analysis | None, typer.Argument(help="[default: all five]")] = None,
    **run: Any,
) -> Any:
    """Simulate studies with a known truth, analyse them and write the reports."""
    from assaykit.demo import run_demo

    return run_demo(analysis, **run)
