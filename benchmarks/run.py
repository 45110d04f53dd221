"""Run benchmarks and print their table: ``python -m benchmarks.run activity [JOB ...]``.

A benchmark module has ``JOBS``, a dict of functions that take a scratch folder and yield rows.
"""

import argparse
import importlib
import tempfile
from pathlib import Path

from benchmarks.harness import Row


def table_line(row: Row) -> str:
    theirs = "" if row.theirs is None else f"{row.theirs:.3g} {row.unit}"
    ratio = f"{row.theirs / row.ours:,.1f}x" if row.theirs and row.unit in ("s", "GB") else ""
    cells = [row.job, row.peer, theirs, f"{row.ours:.3g} {row.unit}", ratio, row.target, row.note]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    here = Path(__file__).parent
    modules = sorted(path.stem for path in here.glob("*.py") if "\nJOBS" in path.read_text("utf-8"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", choices=modules)
    parser.add_argument("jobs", nargs="*", help="default: all of the module's jobs")
    arguments = parser.parse_args()
    jobs = importlib.import_module(f"benchmarks.{arguments.module}").JOBS
    if unknown := set(arguments.jobs) - set(jobs):
        parser.error(f"no job {', '.join(unknown)}; choose from {', '.join(jobs)}")
    print("| Job | Peer | Theirs | Ours | Ratio | Target | Note |\n" + "|---" * 7 + "|")
    for name in arguments.jobs or jobs:
        with tempfile.TemporaryDirectory() as scratch:
            for row in jobs[name](Path(scratch)):
                print(table_line(row), flush=True)


if __name__ == "__main__":
    main()
