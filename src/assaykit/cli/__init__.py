"""The ``assaykit`` command. Only the group that is asked for is imported."""

import gc
import importlib
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from assaykit import __version__
from assaykit.cli.console import run_safely

# Name: (summary, the modules whose ``app`` holds its commands).
GROUPS = {
    "activity": (
        "Secreted-protein activity from bulk, single-cell and spatial expression.",
        ["activity", "activity_downstream"],
    ),
    "expression": (
        "Group statistics, batch correction and a topological autoencoder.",
        ["expression", "expression_embedding"],
    ),
    "epistasis": ("Mutation effects and their shifts in deep mutational scans.", ["epistasis"]),
    "spatial": ("Topology and order parameters of cell patterns.", ["spatial"]),
    "metadata": ("Leakage-safe classifiers on the free text of sample records.", ["metadata"]),
}
SINGLE_COMMANDS = ("demo", "evaluate")
_PLAIN = {"rich_markup_mode": None, "add_completion": False, "no_args_is_help": True}


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"assaykit {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Five fast, leak-free analyses for computational biology.

    \b
    Example:
      assaykit demo --out demo
    """


def _commands(module: str) -> typer.Typer:
    return importlib.import_module(f"assaykit.cli.{module}").app


def build_app(first_word: str | None) -> typer.Typer:
    """The application, with the commands that a line starting with this word can reach."""
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    app = typer.Typer(callback=_root, context_settings=settings, **_PLAIN)  # type: ignore[arg-type]
    for name, (summary, modules) in GROUPS.items():
        group = typer.Typer(help=summary, **_PLAIN)  # type: ignore[arg-type]
        for module in modules if name == first_word else ():
            group.add_typer(_commands(module))
        app.add_typer(group, name=name)
    for name in SINGLE_COMMANDS:
        if name == first_word or first_word not in (*GROUPS, *SINGLE_COMMANDS):
            app.add_typer(_commands(name))
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status: 0, 1 for bad data or 2 for bad usage."""
    words = [str(word) for word in (sys.argv[1:] if arguments is None else arguments)]
    command = typer.main.get_command(build_app(words[0] if words else None))
    return run_safely(lambda: command.main(words, prog_name="assaykit"), debug="--debug" in words)


def script() -> int:
    """:func:`main` as a whole process, which is too short-lived to need much garbage collection."""
    # Collections during imports and at exit otherwise take a fifth of a small run.
    gc.set_threshold(2_000_000)
    # anndata would import Dask for 0.14 s, though no command gives it a Dask array.
    sys.modules.setdefault("dask", None)  # type: ignore[arg-type]
    status = main()
    gc.freeze()
    return status
