"""The manual's examples and links, read from the pages themselves.

A page's examples run in order, as written, in a folder that holds only what the page asks its
reader to bring. The downloads are tiny random networks, and the schedules are a few steps long.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import shapely
from helpers import (
    corners,
    on_map,
    paint,
    shrink_fomc,
    write_dota,
    write_image,
    write_layer,
    write_text,
)

import rarebird
from rarebird.classifier import learn as classifier_learn
from rarebird.cli import app
from rarebird.core.labels import Label, Labels
from rarebird.data import demo_files
from rarebird.experiments import figures
from rarebird.models import pretrained
from rarebird.recipes.fomc import plan
from rarebird.recipes.quick.budget import BUDGETS, Budget
from rarebird.recipes.student import learn as student_learn
from rarebird.synthesis import learn as synth_learn
from rarebird.synthesis import presets

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: page for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md"))
}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
BOXES = [(45 + 80 * n, 50, 56, 40, n) for n in range(3)]
# As `sitecustomize.py`, it gives the tiny defaults to the process that accelerate starts.
SHRINK = """
import sys
if sys.orig_argv[1:3] == ["-m", "rarebird"]:
    import pathlib, pytest, test_docs
    test_docs.shrink(pytest.MonkeyPatch(), *map(pathlib.Path, {}))
"""


def text_of(name):
    return PAGES[name].read_text(encoding="utf-8")


def prose_of(name):
    return FENCE.sub("", text_of(name))


def examples_of(name):
    """Each Python block as a string, and each shell command as a list of words."""
    for language, block in FENCE.findall(text_of(name)):
        assert language in ("sh", "python", "text", "json", ""), f"Can't test {language} in {name}"
        if language == "python":
            yield block
        elif language == "sh":
            commands = re.split(r"\n|&&", block.replace("\\\n", ""))
            yield from filter(None, (shlex.split(each, comments=True) for each in commands))


def is_run(example):
    """The rest install the project, or work on its own tests and benchmarks."""
    return isinstance(example, str) or Path(example[0]).name in ("rarebird", "accelerate")


def write_scene(name, *layers):
    """A located image, and layers that box all of its objects."""
    write_image(Path(name), paint((250, 100), BOXES), crs="EPSG:32631")
    for layer, class_name in layers:
        write_layer(Path(layer), list(map(on_map, BOXES)), **{"class": [class_name] * len(BOXES)})


def write_ships(folder, counts, seed):
    for length, (name, count) in zip((26, 18, 10), counts.items(), strict=True):
        for n in range(count):
            chip = paint((32, 32), [(16, 16, length, 6, n / 10)], seed=seed + n)
            write_image(Path(folder, name, f"{n}.png"), chip[..., 0])


def small_demo(name, seed):
    boxes = [(45 + 80 * n, 50, 56, 40, n) for n in range(4)]
    rows = [Label("boat", corners(box).ravel().tolist()) for box in boxes]
    return paint((330, 100), boxes), Labels.from_rows({name: rows})


def nothing(request):
    pass


def an_airport(request):
    write_scene("airport.tif", ("airplanes.gpkg", "airplane"), ("truth.gpkg", "airplane"))


def corrected_finds(request):
    write_scene("airport.tif", ("found.gpkg", "airplane"))


def what_a_gis_analyst_brings(request):
    names = {"airplanes": "airplane", "sample-truth": "airplane", "helicopters": "helicopter"}
    write_scene("airport.tif", *((f"{file}.gpkg", name) for file, name in names.items()))
    for name in ("sample.gpkg", "aprons.gpkg"):
        write_layer(Path(name), [on_map(shapely.box(0, 0, 250, 100))], name=["north"])


def what_a_researcher_brings(request):
    names = ["plane", "baseball-diamond", "tennis-court", "ship", "harbor"]
    boxes = [(40 + 60 * n, 50, 44, 30, n) for n in range(len(names))]
    for half in ("train", "val"):
        write_image(Path(f"DOTA/{half}/images/P{half}.png"), paint((320, 100), boxes))
        write_dota(Path(f"DOTA/{half}/labelTxt/P{half}.txt"), boxes, names)


def what_a_maritime_analyst_brings(request):
    write_ships("chips/train", {"cargo": 6, "tanker": 4, "dredger": 2}, seed=0)
    write_ships("chips/test", {"cargo": 2, "tanker": 2, "dredger": 2}, seed=100)
    write_ships("new-chips", {"a": 1, "b": 1, "c": 1}, seed=200)
    write_image(Path("aerial/port.png"), paint((250, 100), BOXES))
    write_dota(Path("aerial/port.txt"), BOXES, "ship")
    write_scene("strait.tif", ("strait.gpkg", "ship"))
    base = request.getfixturevalue("tiny_bases") / "ddpm"
    request.getfixturevalue("monkeypatch").setattr(synth_learn, "SMALL_BASE", str(base))


def what_an_engineer_brings(request):
    write_scene("archive/0001.tif")
    write_dota(Path("labels/0001.txt"), BOXES)
    model = rarebird.learn("labels", images="archive")
    # After so few steps it is sure of nothing, and a student needs finds to learn from.
    classes = tuple(each.model_copy(update={"threshold": 0.01}) for each in model.card.classes)
    model.card = model.card.model_copy(update={"classes": classes})
    model.save("model")
    shutil.rmtree("labels")


def a_generator(request):
    write_ships("chips", {"cargo": 2, "tanker": 2, "dredger": 2}, seed=0)
    base = str(request.getfixturevalue("tiny_bases") / "sd")
    options = rarebird.SynthOptions(base=base, controlnet="none", side=32, steps=1)
    rarebird.synth.learn("chips", "generator", options)


STAND_INS = {
    "README.md": an_airport,
    "first-run.md": nothing,
    "guide-gis.md": what_a_gis_analyst_brings,
    "guide-research.md": what_a_researcher_brings,
    "guide-maritime.md": what_a_maritime_analyst_brings,
    "guide-engineering.md": what_an_engineer_brings,
    "large-jobs.md": what_an_engineer_brings,
    "python.md": an_airport,
    "labels.md": corrected_finds,
    "chips.md": a_generator,
}


def shrink(monkeypatch, backbone, resnet):
    shrink_fomc(monkeypatch.setattr)
    downloads = {pretrained.DINOV2: backbone, pretrained.RESNETS[18]: resnet}
    monkeypatch.setattr(pretrained, "_download", downloads.__getitem__)
    monkeypatch.setattr("rarebird.web.server.serve", lambda *_: None)
    monkeypatch.setattr("gc.collect", lambda *_: 0)  # after each stage, it outlasts the stage
    for effort in ("low", "normal"):
        monkeypatch.setitem(BUDGETS, effort, Budget(views=4, scout_steps=1, steps=2, crops=8))
    for steps in (plan._SMALL_BASE_STEPS, plan._SMALL_FEW_SHOT_STEPS, classifier_learn.STEPS):
        monkeypatch.setitem(steps, "normal", 1)
    monkeypatch.setitem(student_learn.BUDGETS, "normal", student_learn.Budget(1e8, steps=2))
    monkeypatch.setattr(student_learn, "_BATCH", 2)
    monkeypatch.setattr(presets.Budget, "steps", lambda *_: 1)
    monkeypatch.setattr(figures, "_CROPS_A_CLASS", 1)
    for name, value in {"generate_scene": small_demo, "WIDTH": 330, "HEIGHT": 100}.items():
        monkeypatch.setattr(demo_files, name, value)


@pytest.fixture
def tiny_defaults(monkeypatch, backbone, resnet, tmp_path_factory):
    shrink(monkeypatch, backbone, resnet)
    folder = tmp_path_factory.mktemp("startup")
    write_text(folder / "sitecustomize.py", SHRINK.format([str(backbone), str(resnet)]))
    monkeypatch.setenv("PYTHONPATH", f"{folder}{os.pathsep}{ROOT / 'tests'}", prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.parametrize("name", STAND_INS)
def test_the_examples_run_as_written(name, tiny_defaults, shell, request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    STAND_INS[name](request)
    examples = list(filter(is_run, examples_of(name)))
    assert examples
    for example in examples:
        if isinstance(example, str):
            exec(compile(example, name, "exec"), {})
        elif example[0] == "accelerate" or "--ray" in example:  # these start processes
            run = subprocess.run(example, capture_output=True, text=True, timeout=600)
            assert run.returncode == 0, f"{shlex.join(example)}\n{run.stderr}"
        else:
            status, _, messages = shell(*example[1:])
            assert status == 0, f"{shlex.join(example)}\n{messages}"


@pytest.mark.parametrize("name", sorted(PAGES))
def test_the_other_examples_parse(name):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for example in examples_of(name):
        if is_run(example):
            assert name in STAND_INS, f"Add {name} to STAND_INS, so that this runs: {example}"
        elif Path(example[0]).name == "pip":
            extras = re.fullmatch(r"\.(?:\[(.+)\])?", example[-1])
            assert extras, f"Install this folder, not {example[-1]}"
            assert {*re.findall(r"\w+", extras[1] or "")} <= project["optional-dependencies"].keys()
    for script in re.findall(r"python (\S+\.py)", text_of(name)):
        assert (ROOT / script).is_file()


@pytest.mark.parametrize("name", sorted(PAGES))
def test_commands_and_names_in_the_prose_exist(name):
    for span in re.findall(r"`(rarebird [^`]+)`", prose_of(name)):
        verbs, apps, rest = app.parse_commands(span.split()[1:])
        assert verbs or rest[0].startswith("-") or rest[0].isupper(), span
        if "-o" in rest and "…" not in span:
            app.parse_args(shlex.split(span)[1:], exit_on_error=False)
        elif apps[-1].default_command:
            known = {n for each in apps[-1].assemble_argument_collection() for n in each.names}
            assert {word for word in rest if word.startswith("--")} <= {*known, "--help"}, span
    for path in re.findall(r"`(?:\w+=)?rarebird\.([\w.]+)", prose_of(name)):
        found = rarebird
        for part in path.split("."):
            found = getattr(found, part)


def anchors_of(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.+)$", FENCE.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links_of(name):
    return [to for to in re.findall(r"\]\(([^)\s]+)\)", prose_of(name)) if "://" not in to]


@pytest.mark.parametrize("name", sorted(PAGES))
def test_links_and_anchors_resolve(name):
    for link in links_of(name):
        file, _, anchor = link.partition("#")
        target = PAGES[name].parent / (file or name)
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} <= set(links_of("README.md"))


def test_the_readme_has_no_figure_that_the_results_lack():
    headline = prose_of("README.md").partition("## How well it works")[2].partition("\n## ")[0]
    ours, measured = (set(re.findall(r"\d+\.\d+", t)) for t in (headline, text_of("results.md")))
    assert ours and ours <= measured
