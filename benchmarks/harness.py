"""What every benchmark uses: timers, peers in their own environments, and rows of results."""

import hashlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("ASSAYKIT_DATA", ROOT.parent / "shared" / "data"))
ASSAYKIT = [sys.executable, "-m", "assaykit"]
# The command, unable to allocate more than 2 GB.
CAPPED = [
    sys.executable,
    "-c",
    "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2);"
    "from assaykit.cli import script; sys.exit(script())",
]

_REPORT_PEAK = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss);"
    "sys.exit(status)"
)


@dataclass
class Row:
    """One measurement: our figure and, where there is one, a peer's, in the same ``unit``."""

    job: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: str = ""
    unit: str = "s"
    note: str = ""


def best_time(function: Callable[[], Any], repeats: int = 3) -> float:
    """The shortest of several calls, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def run_process(command: Sequence[Any]) -> tuple[float, float]:
    """Seconds and peak resident gigabytes of a whole process."""
    # Through a small parent, as a child's peak starts at its parent's size.
    wrapped = [sys.executable, "-S", "-c", _REPORT_PEAK, *map(str, command)]
    seconds, peak = subprocess.check_output(wrapped, text=True).split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9


def peer_python(*requirements: str) -> Path:
    """The interpreter of an environment that holds these packages, made on first use."""
    folder = ROOT / ".peers" / hashlib.sha256(" ".join(requirements).encode()).hexdigest()[:10]
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        subprocess.check_call([sys.executable, "-m", "venv", "--clear", "--without-pip", folder])
        pip = [sys.executable, "-m", "pip", "--python", python]
        subprocess.check_call([*pip, "install", "--quiet", *requirements])
        (folder / "ready").write_text("\n".join(requirements))
    return python


def run_peer(python: Path, script: str, *arguments: Any) -> Any:
    """Run ``benchmarks/peers/<script>`` and return the JSON on the last line that it prints."""
    command = [python, ROOT / "benchmarks" / "peers" / script, *map(str, arguments)]
    return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
