"""Make the artefacts in `fixtures/`: `python tests/make_fixtures.py KIND...`.

They stand for the files that users keep, so a test that fails on one is a reason to mend the code.
Remake one only for a change that is meant to break those files. New `inputs` need all the others
remade. `added` and `student` start from the stored `quick`.
"""

import argparse
import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import stored
import torch
from helpers import corners, shrink_fomc, write_chips, write_dota, write_image
from PIL import Image, ImageDraw
from safetensors.torch import save_file
from serving import Server
from stored import CHIPS, FIXTURES, SCENE

import rarebird
from rarebird.classifier import learn as classifier_learn
from rarebird.io.generator_folder import write_card
from rarebird.models import centre_head, device
from rarebird.models.resnet import ResNet
from rarebird.recipes.student import learn as student_learn
from rarebird.recipes.student.detector import Settings

LOOKS = {"block": ((60, 44), (250, 240, 60)), "bar": ((76, 26), (70, 130, 250))}
LIVE_CHANNELS = 16


def draw_scene(path, seed, columns, rows):
    """Objects of both classes, each of its own size and brightness. Returns names and boxes."""
    rng = np.random.default_rng(seed)
    ground = rng.integers(40, 70, (rows * 35, columns * 35, 3), dtype=np.uint8)
    picture = Image.fromarray(ground.repeat(4, axis=0).repeat(4, axis=1))
    names, boxes = [], []
    for row, column in np.ndindex(rows, columns):
        names.append([*LOOKS][(row + column) % 2])
        sides, colour = map(np.array, LOOKS[names[-1]])
        centre = np.add([column, row], rng.uniform(0.4, 0.6, 2)) * 140
        boxes.append([*centre, *sides * rng.uniform(0.85, 1.15), rng.uniform(-1.5, 1.5)])
        fill = tuple((colour * rng.uniform(0.7, 1)).astype(int).tolist())
        ImageDraw.Draw(picture).polygon((corners(boxes[-1]) - 0.5).ravel().tolist(), fill=fill)
    write_image(path, np.array(picture), "EPSG:32631", compress="deflate")
    return names, boxes


def training_labels(work):
    names, boxes = draw_scene(work / "train.tif", seed=1, columns=4, rows=3)
    return write_dota(work / "train.txt", boxes, names)


def make_inputs():
    draw_scene(SCENE, seed=0, columns=3, rows=2)
    shutil.rmtree(CHIPS, ignore_errors=True)
    write_chips(CHIPS, (2, 2, 2), seed=100)
    (CHIPS / "=long").rename(CHIPS / "long")


def make_quick(work, home):
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=16, num_hidden_layers=4, num_attention_heads=2, image_size=70)
    Dinov2Model(config).save_pretrained(work / "backbone")
    options = {"classes": "block", "backbone": work / "backbone", "effort": "low"}
    return of_detector(saved_coarsely(rarebird.learn(training_labels(work), **options), home))


def make_added(work, home):
    options = {"classes": "bar", "base": stored.unpacked("quick", work), "effort": "low"}
    return of_detector(saved_coarsely(rarebird.learn(training_labels(work), **options), home))


def make_fomc(work, home):
    """No ResNet is small. This one's channels are nearly all zero, stay so, and zip to nothing."""
    weights = ResNet(18).state_dict()
    for weight in weights.values():
        if weight.ndim == 4:
            live = torch.nn.init.kaiming_normal_(weight[:LIVE_CHANNELS, :LIVE_CHANNELS].clone())
            weight.zero_()[:LIVE_CHANNELS, :LIVE_CHANNELS] = 0.7 * live
    save_file(weights, work / "model.safetensors")
    shrink_fomc()
    fomc = rarebird.FomcOptions(steps=500, freeze="nothing")
    labels = training_labels(work)
    model = rarebird.learn(labels, recipe="fomc", complete=True, backbone=work, fomc=fomc)
    for name, weight in model.stored.weights.items():
        if weight.ndim == 4 and name.startswith(("network.neck.lateral", "network.neck.p6")):
            weight[:, LIVE_CHANNELS:] = 0  # these read only the zeros
    return of_detector(saved_coarsely(model, home))


def make_student(work, home):
    student_learn.BUDGETS["normal"] = student_learn.Budget(1e8, steps=300)
    student_learn.Settings, student_learn._BATCH = lambda: Settings(width=6), 4
    images = [work / f"{seed}.tif" for seed in (1, 2, 3)]
    for image in images:
        draw_scene(image, int(image.stem), columns=4, rows=3)
    return of_detector(rarebird.distill(stored.unpacked("quick", work), images, home))


def saved_coarsely(model, home):
    """Weights that are rounded to half precision zip to about half their size."""
    for weight in model.stored.weights.values():
        weight[...] = weight.astype(np.float16)
    model.save(home)
    return rarebird.Model.load(home)


def of_detector(model):
    thresholds = {each.name: each.threshold for each in model.card.classes}
    return {"thresholds": thresholds, "finds": stored.finds(model, runtime="torch")}


def make_classifier(work, home):
    classifier_learn.STEPS["normal"] = 30
    chips = write_chips(work / "chips", (12, 7, 3), seed=0)
    (chips / "=long").rename(chips / "long")
    return {"names": stored.names(rarebird.classify.learn(chips, home))}


def make_generator(work, home):
    from diffusion_models import save_tiny_models

    shutil.copytree(save_tiny_models(work) / "ddpm", home / "base")
    options = rarebird.SynthOptions(base=str(home / "base"), rank=2, steps=150)
    card = rarebird.synth.learn(CHIPS, home / "generator", options)
    write_card(home / "generator", card.model_copy(update={"base": "base"}))  # not this machine's
    return {"chips": stored.generated(shutil.copytree(home, work / "copy"))}


def make_review(work, home):
    """What it holds is what was sent to the server."""
    names, boxes = draw_scene(work / SCENE.name, seed=0, columns=3, rows=2)
    marks = [
        *(("labels", names[n], boxes[n], n == 2) for n in range(3)),
        ("rejected", "block", boxes[3], False),
        ("complete", "bar", (140, 70, 270, 130, 0), False),
    ]
    contents = [
        (kind, {"name": name, "corners": corners(box).round(2).tolist(), "difficult": difficult})
        for kind, name, box, difficult in marks
    ]
    with Server(SCENE, "--labels", home / "scene.review.gpkg") as server:
        server.ask("edits", [{"image": 0, "kind": k, "content": each} for k, each in contents])
    return {"marks": [{"kind": kind, **content} for kind, content in contents]}


MAKERS = {
    "quick": make_quick,
    "added": make_added,
    "fomc": make_fomc,
    "student": make_student,
    "classifier": make_classifier,
    "generator": make_generator,
    "review": make_review,
}


def make(kind):
    torch.manual_seed(0)
    with TemporaryDirectory() as folder:
        work, home = Path(folder), Path(folder, "made")
        held = MAKERS[kind](work, home)
        shutil.make_archive(FIXTURES / kind, "zip", home)
    text = json.dumps(held).replace("[{", "[\n{").replace("}, {", "},\n{")  # a row a line
    (FIXTURES / f"{kind}.json").write_text(text + "\n")


if __name__ == "__main__":
    kinds = ["inputs", *MAKERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=kinds)
    device.has_bfloat16 = centre_head.has_bfloat16 = lambda _: False  # as any CPU would compute
    for kind in sorted(parser.parse_args().kinds, key=kinds.index):
        make_inputs() if kind == "inputs" else make(kind)
