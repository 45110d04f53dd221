"""``assaykit activity``: what follows from the scores."""

import typer

app = typer.Typer()
