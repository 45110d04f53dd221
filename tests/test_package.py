"""Conventions that hold across the whole package."""

import importlib
import inspect
import subprocess
import sys

import pytest

from assaykit.demo import ANALYSES

PACKAGES = [f"assaykit.{name}" for name in (*ANALYSES, "validation")]


@pytest.mark.parametrize("package", PACKAGES)
def test_public_names_are_documented_and_take_options_by_keyword(package):
    module = importlib.import_module(package)
    for name in module.__all__:
        value = getattr(module, name)
        assert not inspect.ismodule(value), name
        if inspect.isfunction(value):
            parameters = inspect.signature(value).parameters.values()
            assert sum(p.kind == p.POSITIONAL_OR_KEYWORD for p in parameters) <= 3, name
            assert value.__doc__, name


def test_importing_a_package_loads_no_scientific_library():
    script = f"import sys, {', '.join(PACKAGES)}; assert 'numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
