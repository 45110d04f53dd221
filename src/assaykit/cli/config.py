"""``--config FILE``: a command's options from YAML, under the names of its flags."""

from pathlib import Path
from typing import Any

import typer

from assaykit.errors import InputError, UsageError, suggestion

MAX_CONFIG_CHARACTERS = 1_000_000
_TRUE = ("true", "yes", "on", "1")
_NOTHING = ("", "~", "null")


def load_config(context: typer.Context, path: Path | None) -> Path | None:
    """Make the file's values the defaults of the command that is being parsed."""
    if path is None:
        return None
    flags = {
        _flag_name(flag): (parameter, flag in parameter.secondary_opts)
        for parameter in context.command.params
        for flag in (*parameter.opts, *parameter.secondary_opts)
    }
    defaults: dict[Any, Any] = {}
    for key, value in _read(path).items():
        if _flag_name(key) not in flags:
            raise UsageError(f"{path} sets {key!r}, which is no option; {suggestion(key, flags)}")
        parameter, is_negation = flags[_flag_name(key)]
        takes_list = parameter.multiple or parameter.nargs != 1
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in values) or (
            len(values) > 1 and not takes_list
        ):
            raise UsageError(f"{path} gives {key!r} a nested or repeated value; write just one.")
        if is_negation:
            values = [str(item.lower() not in _TRUE) for item in values]
        if values and str(values[0]).lower() not in _NOTHING:
            defaults[parameter.name] = values if takes_list else values[0]
    context.default_map = defaults
    return path


def _flag_name(name: str) -> str:
    return name.strip().lstrip("-").lower().replace("_", "-")


def _read(path: Path) -> dict[str, Any]:
    import yaml

    from assaykit.io.files import read_text

    text = read_text(path).replace("\u00a0", " ")
    if len(text) > MAX_CONFIG_CHARACTERS:
        raise InputError(f"{path} is over the limit of 1 MB for a config file.")
    try:
        # Values stay text, as on the command line: the label "no" and the batch "01" survive.
        document = yaml.load(text, yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(document, dict):
        raise UsageError(f"{path} must hold lines such as 'seed: 1', with a space after the colon.")
    return document
