"""What an install with no extra can do, and what it says of the rest."""

import ast
import json
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
import stored
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from stored import CHIPS, SCENE

from rarebird.core.extras import MODULES

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OWNERS = {k: set(map(canonicalize_name, v)) for k, v in packages_distributions().items()}

# A module that is None in `sys.modules` can be neither found nor imported.
BARE_SHELL = """
import contextlib, io, json, sys
absent, commands = json.load(sys.stdin)
sys.modules.update(dict.fromkeys(absent))
from rarebird.cli import main
from rarebird.recipes.quick.budget import BUDGETS, Budget
BUDGETS["normal"] = Budget(views=24, scout_steps=10, steps=10, crops=60)
for command in commands:
    status, out, err = 0, io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main(command)
        except SystemExit as stop:
            status = stop.code
    print(json.dumps([status, out.getvalue(), err.getvalue()]))
"""

WITH_NO_EXTRA = [
    "learn LABELS -o model --backbone BACKBONE",
    "detect model SCENE -o found.gpkg",
    "detect quick SCENE -o quick.csv",
    "detect student SCENE -o student.csv",
    "evaluate quick.csv student.csv --images SCENE --report report.html",
    "classify evaluate classifier CHIPS --confusion confusion.png",
    "synth chips quick.csv --images SCENE -o cut",
]
WITH_AN_EXTRA = {
    "export quick -o a.onnx": "onnx",
    "distill quick SCENE -o a": "onnx",
    "detect quick SCENE -o a.csv --ray local": "ray",
    "reproduce dota . -o a": "reproduce",
    "review SCENE --labels a.gpkg": "web",
    "synth learn CHIPS -o a": "synth",
    "synth generate a CHIPS -o b": "synth",
    "synth score CHIPS CHIPS -o a": "synth",
}


def modules_of(requirements, in_depth):
    """The top-level modules that installing these gives."""
    todo, seen = list(map(Requirement, requirements)), set()
    while todo:
        wanted = todo.pop()
        name = canonicalize_name(wanted.name)
        for extra in {"", *wanted.extras} - {e for n, e in seen if n == name}:
            seen.add((name, extra))
            needs = map(Requirement, (in_depth and requires(name)) or ())
            todo += [n for n in needs if not n.marker or n.marker.evaluate({"extra": extra})]
    return {module for module, owners in OWNERS.items() if owners & {name for name, _ in seen}}


@pytest.fixture(scope="module")
def results(site, backbone, tmp_path_factory):
    """Of each command, in a process that sees only what the base dependencies bring."""
    folder = tmp_path_factory.mktemp("bare")
    for kind in ("quick", "student", "classifier"):
        stored.unpacked(kind, folder)
    present = modules_of(PROJECT["dependencies"], in_depth=True)
    absent = sorted(set(OWNERS) - present - sys.stdlib_module_names - {"rarebird"})
    paths = {"LABELS": site / "scene.txt", "BACKBONE": backbone, "SCENE": SCENE, "CHIPS": CHIPS}
    commands = [*WITH_NO_EXTRA, *WITH_AN_EXTRA]
    arguments = [[str(paths.get(word, word)) for word in each.split()] for each in commands]
    done = subprocess.run(
        [sys.executable, "-c", BARE_SHELL],
        input=json.dumps([absent, arguments]),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return dict(zip(commands, map(json.loads, done.stdout.splitlines()), strict=True))


@pytest.mark.parametrize("command", WITH_NO_EXTRA)
def test_the_base_install_runs(results, command):
    status, out, err = results[command]
    assert status == 0, err
    if command.startswith(("detect quick", "detect student")):
        assert out.split() == ["class", "count", "block", "3"]


@pytest.mark.parametrize(("command", "extra"), WITH_AN_EXTRA.items())
def test_a_missing_extra_is_named_with_its_command(results, command, extra):
    status, out, err = results[command]
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert err.endswith(f"pip install 'rarebird[{extra}]'\n")


def test_each_extra_is_known_by_the_modules_that_it_installs():
    extras = {k: v for k, v in PROJECT["optional-dependencies"].items() if k != "dev"}
    assert extras.keys() == MODULES.keys()
    for extra, requirements in extras.items():
        checked = set(MODULES[extra])
        assert checked <= modules_of(requirements, in_depth=True)
        assert all(checked & modules_of([each], in_depth=False) for each in requirements)


def test_all_that_is_imported_is_declared_and_each_dependency_is_imported():
    imported = set()
    for file in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {each.name.partition(".")[0] for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    declared = modules_of(PROJECT["dependencies"], in_depth=False).union(*MODULES.values())
    assert imported - sys.stdlib_module_names - declared == {"rarebird"}
    for requirement in PROJECT["dependencies"]:
        assert modules_of([requirement], in_depth=False) & imported, requirement
