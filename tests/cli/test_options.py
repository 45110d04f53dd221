import json
import subprocess
import sys

import pytest
import typer

from assaykit.activity.demo import write_inputs
from assaykit.cli import GROUPS, SINGLE_COMMANDS, build_app

SHARED = {"--overwrite", "--seed", "--threads", "--quiet", "--no-report", "--debug", "--config"}


def commands():
    for name in (*GROUPS, *SINGLE_COMMANDS):
        found = typer.main.get_command(build_app(name)).commands[name]
        yield from getattr(found, "commands", {name: found}).values()


def test_every_command_has_an_example_and_the_shared_options():
    for command in commands():
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert "assaykit " in command.epilog and command.help, command.name
        assert flags >= SHARED or command.name == "signatures", command.name


def test_help_loads_no_scientific_library():
    script = (
        "import sys; from assaykit.cli import GROUPS, SINGLE_COMMANDS, main\n"
        "assert not any(main([name, '--help']) for name in (*GROUPS, *SINGLE_COMMANDS))\n"
        "assert not {'numpy', 'pandas', 'polars', 'scipy', 'torch'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    return tmp_path


def test_a_config_file_gives_defaults_and_flags_win(cli, here):
    (here / "run.yaml").write_text(
        "inputs: counts.tsv\nsignature: signatures.tsv\nout: results\nlambda: 1e3\n"
        "No_Report: yes\nno-group: true\nseed: 1\nquiet: true\n"
    )
    assert "Report" not in cli("activity", "bulk", "--config", "run.yaml", "--seed", "2")
    record = json.loads((here / "results/run.json").read_text())
    assert (record["lambda"], record["seed"], record["signature_groups"]) == (1000, 2, 30)
    assert "report.html" not in record["files"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sede: 1", "did you mean 'seed'"),
        ("seed: [1", "not valid YAML"),
        ("seed: one", "--seed"),
        ("a", "seed: 1"),
    ],
)
def test_a_bad_config_is_bad_usage(cli, here, text, message):
    (here / "run.yaml").write_text(text)
    assert message in cli(
        "activity", "bulk", "counts.tsv", "--out", "o", "--config", "run.yaml", status=2
    )


def test_errors_are_one_line_with_a_status(cli, here, monkeypatch):
    words = ["activity", "bulk", "--signature", "signatures.tsv", "--out", "o"]
    assert cli(*words, "nothing.tsv", status=1).splitlines() == [
        "Error: nothing.tsv does not exist. Check the name and the working folder."
    ]
    assert "--paired needs" in cli(*words, "counts.tsv", "--paired", status=2)

    def full(*arguments):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("assaykit.io.tables._write_text", full)
        assert "disk is full" in cli(*words, "counts.tsv", status=1)
    assert not (here / "o/run.json").exists()
    assert "Report: o" in cli(*words, "counts.tsv")
