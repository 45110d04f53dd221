"""The errors that users can act on, and the phrases that their messages share."""

import difflib
import importlib
from collections.abc import Collection, Iterable
from types import ModuleType


class InputError(ValueError):
    """The data cannot be analysed as given. The message names the cause and the remedy."""


class UsageError(InputError):
    """An option is wrong, whatever the data."""


class MissingExtraError(ImportError):
    """An optional dependency is needed and not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name or module}, which is not installed. "
            f'In your clone of assaykit, run: pip install ".[{extra}]"'
        ) from error


def listing(items: Iterable[object], limit: int = 5) -> str:
    """Quote the first few items for a message.

    >>> listing("abcd", limit=2)
    "'a', 'b' and 2 more"
    """
    values = list(items)
    shown = ", ".join(repr(str(value)[:80]) for value in values[:limit])
    return f"{shown} and {len(values) - limit:,} more" if len(values) > limit else shown


def suggestion(name: object, choices: Iterable[object]) -> str:
    """End a message about an unknown name with the closest choice, or else with the choices.

    >>> suggestion("bacth", ["batch", "label"])
    "did you mean 'batch'?"
    """
    by_folded = {str(choice).casefold(): str(choice) for choice in choices}
    close = difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.75)
    if close:
        return f"did you mean {by_folded[close[0]]!r}?"
    return f"choose from {listing(by_folded.values(), 12)}." if by_folded else "there are none."


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not one of an option's choices."""
    if value not in choices:
        raise UsageError(f"{option} cannot be {value!r}; choose from {listing(choices, 20)}.")


def check_keywords(given: Iterable[str], known: Collection[str]) -> None:
    """Refuse an unknown name among a function's ``**options``, as Python would a parameter."""
    for name in given:
        if name not in known:
            raise TypeError(f"There is no option {name!r}; {suggestion(name, known)}")
