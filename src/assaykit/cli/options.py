"""The options that every command shares, and the decorator that adds them."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from assaykit.cli.config import load_config
from assaykit.cli.console import summarise, terminal

BackendOption = Annotated[
    Literal["auto", "numpy", "cupy"], Option(help="CPU (numpy) or GPU (cupy).")
]
DeviceOption = Annotated[str, Option(help="PyTorch device: auto, cpu, cuda or cuda:N.")]
SchedulerOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run blocks on the Dask cluster at this address.")
]
ScaleOption = Annotated[
    Literal["counts", "linear", "log"] | None,
    Option(help="Counts become log-CPM, linear values are logged. [default: inferred]"),
]
LayerOption = Annotated[
    str | None, Option(metavar="NAME", help="The AnnData layer to read, or raw. [default: X]")
]

_REQUIRED = inspect.Parameter.empty
_SHARED: dict[str, tuple[Any, Any]] = {
    "out": (Annotated[Path, Option(metavar="DIR", help="Folder for the results.")], _REQUIRED),
    "overwrite": (
        Annotated[bool, Option("--overwrite", help="Replace the results of an earlier run.")],
        False,
    ),
    "seed": (Annotated[int, Option(help="Seed of every random choice.")], 0),
    "threads": (Annotated[int | None, Option(help="Threads to use. [default: all cores]")], None),
    "no_report": (Annotated[bool, Option("--no-report", help="Skip report.html.")], False),
    "quiet": (Annotated[bool, Option("--quiet", help="Print only warnings and errors.")], False),
    "debug": (Annotated[bool, Option("--debug", help="Show a traceback on errors.")], False),
    "config": (
        Annotated[
            Path | None,
            Option(
                metavar="FILE",
                is_eager=True,
                callback=load_config,
                help="YAML with the names of these flags; flags given here win.",
            ),
        ],
        None,
    ),
}


def command(
    app: typer.Typer, name: str, *, example: str, has_out: bool = True
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a command that writes results.

    The function declares its own arguments and ``**run``, which holds the ``RunOptions``; it
    imports its workflow inside its body, and returns the workflow's ``Outcome``. Without
    ``has_out`` there is no ``--out``, for a command that writes into its argument.
    """

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def invoke(*, quiet: bool, debug: bool, config: Any, no_report: bool, **given: Any) -> None:
            with terminal(quiet=quiet):
                outcome = function(**given, report=not no_report)
            summarise(outcome, quiet=quiet)

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = inspect.signature(function, eval_str=True).parameters
        parameters = [p.replace(kind=keyword) for p in own.values() if p.kind != p.VAR_KEYWORD] + [
            inspect.Parameter(shared, keyword, annotation=annotation, default=default)
            for shared, (annotation, default) in _SHARED.items()
            if shared not in own and (has_out or shared != "out")
        ]
        invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        invoke.__annotations__ = {p.name: p.annotation for p in parameters}
        app.command(name, help=function.__doc__, epilog=example_text(example))(invoke)
        return function

    return register


def with_options(source: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command the options that ``source`` declares; they arrive in its ``**keywords``."""

    def extend(function: Callable[..., Any]) -> Callable[..., Any]:
        *own, keywords = inspect.signature(function, eval_str=True).parameters.values()
        shared = inspect.signature(source, eval_str=True).parameters.values()
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared)]
        function.__signature__ = inspect.Signature([*parameters, keywords])  # type: ignore[attr-defined]
        return function

    return extend


def example_text(example: str) -> str:
    """The closing paragraph of a command's help, which is not rewrapped."""
    return "\b\nExample:\n" + "\n".join(f"  {line.strip()}" for line in example.splitlines())
