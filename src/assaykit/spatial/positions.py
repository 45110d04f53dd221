"""Position files: ``Pos_<tag>.dat`` with ``Types_<tag>.dat``, in both of their dialects."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from assaykit.errors import InputError
from assaykit.io.files import atomic, read_text

_NAME = re.compile(r"(pos|types)_(.+)\.dat(\.gz)?", re.IGNORECASE)
_STEP = re.compile(r"[0-9]{7,}")
_SWEEP_FOLDER = re.compile(r"ParamSweep_([0-9]+)_Output", re.IGNORECASE)
_IMAGINARY = re.compile(r"[0-9.][ij]\b")
_HEADERS = ("xy", "type", "types")


def is_position_file(path: Path) -> bool:
    return path.name.lower().startswith("pos_") and bool(_NAME.fullmatch(path.name))


def _tag(path: Path) -> str:
    return _NAME.sub(r"\2", path.name)


def find_positions(root: Path) -> list[tuple[str, Path]]:
    """Name the samples in a position file or under a folder.

    Files tagged with a step are one simulation, of which the last step is taken. A sample that is
    alone in a subfolder is named after it (k for ``ParamSweep_<k>_Output``), others by their tag.
    """
    by_folder = defaultdict(list)
    for path in [root] if root.is_file() else sorted(root.rglob("*")):
        if is_position_file(path) and path.is_file():
            by_folder[path.parent].append(path)
    top = root.parent if root.is_file() else root
    found = []
    for folder, paths in by_folder.items():
        steps = [path for path in paths if _STEP.fullmatch(_tag(path))]
        last = max(steps, key=lambda path: int(_tag(path)), default=None)
        paths = [path for path in paths if path not in steps or path == last]
        within = folder.relative_to(top).parts
        for path in paths:
            full = "/".join([*within, _tag(path)])
            if len(paths) == 1 and (sweep := _SWEEP_FOLDER.fullmatch(folder.resolve().name)):
                found.append((sweep[1], "/".join(within), path))
            elif len(paths) == 1 and (within or last):
                found.append(("/".join(within) or folder.resolve().name, full, path))
            else:
                found.append((full, full, path))
    uses = Counter(name for name, _, _ in found)
    return [(name if uses[name] == 1 else full, path) for name, full, path in found]


def types_file(positions: Path) -> Path:
    """The types that go with a position file."""
    usual = positions.with_name(f"Types_{positions.name[4:]}")
    if usual.is_file():
        return usual
    wanted = f"types_{_tag(positions)}.dat".lower()
    for path in positions.parent.iterdir():
        if path.name.lower().removesuffix(".gz") == wanted:
            return path
    raise InputError(f"{positions} has no {usual.name} beside it. Add that file, one type a line.")


def read_positions(path: Path) -> tuple[np.ndarray, list[str]]:
    """The coordinates in a position file, shape (n, 2), and the types in its partner."""
    partner = types_file(path)
    lines = _lines(path)
    if any(_IMAGINARY.search(line) for _, line in lines[:1]):
        entries = _entries(lines)
        points = _parsed(entries, _complex_point, path, "a finite complex number such as 1.5-2i")
    else:
        entries = [(f"row {number}", line) for number, line in lines]
        points = _parsed(entries, _plain_point, path, "two finite numbers such as 1.5,-2")
    typed = _entries(_lines(partner))
    types = _parsed(typed, _whole_number, partner, "a whole number such as 1 or 2")
    if len(types) != len(points):
        longer, extra = (path, entries) if len(points) > len(types) else (partner, typed)
        raise InputError(
            f"{path} has {len(points):,} cells, but {partner} has {len(types):,}: {longer.name}, "
            f"{extra[min(len(points), len(types))][0]} is the first without a partner. "
            "One of the files is cut short, or is from another step."
        )
    return np.array(points, dtype=np.float64).reshape(-1, 2), types


def _lines(path: Path) -> list[tuple[int, str]]:
    """Numbered lines, without blank ones or a header."""
    numbered = enumerate((line.strip().rstrip(",;") for line in read_text(path).split("\n")), 1)
    lines = [(number, line) for number, line in numbered if line]
    if lines and re.sub(r"\W", "", lines[0][1][:20].lower()) in _HEADERS:
        return lines[1:]
    return lines


def _entries(lines: list[tuple[int, str]]) -> list[tuple[str, str]]:
    """Values and their places, whether they stand one to a line or all on one line."""
    if len(lines) != 1:
        return [(f"row {number}", line) for number, line in lines]
    number, line = lines[0]
    values = re.split("[,;]", line) if re.search("[,;]", line) else line.split()
    return [(f"row {number}, value {at}", value.strip()) for at, value in enumerate(values, 1)]


def _parsed(
    entries: list[tuple[str, str]], parse: Callable[[str], Any], path: Path, expected: str
) -> list[Any]:
    values = []
    for place, text in entries:
        try:
            values.append(parse(text))
        except ValueError:
            raise InputError(
                f"{path}, {place} holds {text[:60]!r}, not {expected}. Correct it, or remove that "
                "cell from both files."
            ) from None
    return values


def _finite(x: float, y: float) -> tuple[float, float]:
    if not (math.isfinite(x) and math.isfinite(y)):
        raise ValueError
    return x, y


def _plain_point(text: str) -> tuple[float, float]:
    x, y = text.split(",") if "," in text else text.replace(";", " ").split()
    return _finite(float(x), float(y))


def _complex_point(text: str) -> tuple[float, float]:
    point = complex(text.replace(" ", "").replace("i", "j"))
    return _finite(point.real, point.imag)


def _whole_number(text: str) -> str:
    if not float(text).is_integer():
        raise ValueError
    return str(int(float(text)))


def write_positions(folder: Path, tag: str, points: np.ndarray, types: np.ndarray) -> None:
    """Write one ``x,y`` and one type a line. The position file comes last, and marks completion."""
    with atomic(folder / f"Types_{tag}.dat") as draft:
        np.savetxt(draft, types, fmt="%d")
    with atomic(folder / f"Pos_{tag}.dat") as draft:
        np.savetxt(draft, points, fmt="%.6f", delimiter=",")
