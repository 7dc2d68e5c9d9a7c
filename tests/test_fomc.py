import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import files, squares_scene, write_dota

import rarebird
from rarebird import FomcOptions
from rarebird.data.crops import Crops
from rarebird.data.shots import draw_shots
from rarebird.io.labels import read_labels
from rarebird.recipes.fomc import learn
from rarebird.recipes.fomc.options import Epochs
from rarebird.recipes.fomc.plan import plan_stage
from rarebird.training import loop

WORKER = Path(__file__).with_name("worker.py")


@pytest.fixture
def labels(site, tmp_path, small_crops):
    (tmp_path / "scene.tif").symlink_to(site / "scene.tif")
    return write_dota(tmp_path / "scene.txt", squares_scene()[1], ["plane", "ship", "tank"] * 4)


@pytest.fixture
def base(labels, resnet):
    return rarebird.pretrain(labels, classes="plane,ship", steps=2, backbone=resnet)


def changed(model, base):
    old, new = base.stored.weights, model.stored.weights
    return {n.removeprefix("network.") for n in old if not np.array_equal(old[n], new[n])}


def test_classes_match_by_name_and_the_backbone_is_frozen(labels, base, caplog):
    options = {"classes": "tank,ship", "complete": True, "shots": 2}
    model = rarebird.learn(labels, base=base, fomc=FomcOptions(steps=2), **options)
    assert (model.card.recipe, model.classes) == ("fomc", ("ship", "tank"))
    assert "will not find plane" in caplog.text
    assert {name.partition(".")[0] for name in changed(model, base)} == {"neck", "head"}
    old, new = (each.stored.weights["network.head.classify.weight"] for each in (base, model))
    most_moved = 0.011  # by these two steps of AdamW
    assert abs(new[0] - old[1]).max() < most_moved < abs(new[0] - old[0]).max()


def test_a_base_is_not_replaced_by_a_model_of_fewer_classes(labels, base, tmp_path):
    base.save(folder := tmp_path / "base")
    before = files(folder)
    for given in (folder, base, rarebird.Model.load(folder)):
        with pytest.raises(rarebird.RarebirdError, match="can't find plane"):
            rarebird.learn(
                labels, folder, base=given, classes="ship,tank", fomc=FomcOptions(steps=1)
            )
    assert files(folder) == before


def test_tfa_trains_only_the_last_layers(labels, base):
    options = FomcOptions(steps=2, freeze="all-but-last", without="contrast")
    model = rarebird.learn(labels, base=base, classes="plane,ship", complete=True, fomc=options)
    layers = {name.removeprefix("head.").rpartition(".")[0] for name in changed(model, base)}
    assert layers == {"rough_box.4", "rough_class.4", "box.4", "classify"}


def test_each_switch_changes_the_model(labels, resnet):
    def weights(**switch):
        options = {"recipe": "fomc", "complete": True, "shots": 2, "backbone": resnet}
        model = rarebird.learn(labels, fomc=FomcOptions(steps=4, **switch), **options)
        return model.stored.weights["network.head.class_tower.0.weight"].tobytes()

    parts = ("contrast", "memory", "ageing", "iou-weight", "projection", "masking")
    switches = [{}, {"class_layer": "conv"}, {"freeze": "nothing"}]
    switches += [{"without": part} for part in parts]
    assert len({weights(**switch) for switch in switches}) == len(switches)


def test_partial_labels_go_through_the_quick_recipes_search(
    site, resnet, backbone, small_crops, monkeypatch
):
    taught = []
    monkeypatch.setattr(
        learn, "Crops", lambda shots, *a, **k: taught.append(shots) or Crops(shots, *a, **k)
    )
    options = {"recipe": "fomc", "effort": "low", "upright": True, "backbone": resnet}
    model = rarebird.learn(
        site / "scene.txt", fomc=FomcOptions(steps=1, dinov2=backbone), **options
    )
    assert taught[0].counts()[0] > 6
    assert model.card.classes[0].shots == 3
    found = model.detect(site / "scene.tif", min_score=0)
    assert len(found) > 0
    assert (abs(np.sin(2 * found.boxes[:, 4])) < 1e-6).all()


def test_the_papers_schedules(site):
    shots, cpu = draw_shots(read_labels(site / "scene.txt")), torch.device("cpu")
    base, few = (
        plan_stage(shots, FomcOptions(size="paper"), "normal", cpu, None, epochs)
        for epochs in (Epochs(), None)
    )
    assert (base.batch, base.schedule.steps, base.schedule.decays) == (8, 12, (8, 11))
    assert (base.contrast, few.contrast.memory, few.contrast.weight) == (None, 8192, 0.3)
    assert (few.batch, few.sampling.side, few.level.scale, few.shape.depth) == (12, 1024, 1, 50)
    (share,) = (scheduler := few.schedule.build(torch.nn.Linear(1, 1))).lr_lambdas
    rates = [scheduler.base_lrs[0] * share(step) for step in (0, 200, 7999, 8000)]
    assert rates == pytest.approx([1e-3 / 3, 1e-3, 1e-3, 1e-4])


def command(labels, resnet, output, size="small"):
    options = f"--recipe fomc --complete --shots 3 --steps 6 --size {size} --device cpu"
    return ["learn", labels, "-o", output, "--backbone", resnet, *options.split()]


def test_a_killed_run_resumes_and_ends_as_an_unbroken_one(labels, resnet, shell, tmp_path):
    killed = command(labels, resnet, tmp_path / "killed")
    assert subprocess.run([sys.executable, WORKER, "die", *killed]).returncode == -signal.SIGKILL
    assert "Resuming at step 3 of 6" in shell(*killed)[2]
    shell(*command(labels, resnet, tmp_path / "unbroken"))
    assert files(tmp_path / "killed") == files(tmp_path / "unbroken")


def test_only_the_same_job_resumes(labels, resnet, shell, monkeypatch, tmp_path):
    def interrupted(output):
        def crop(self, number, make=Crops.__getitem__):
            if number == 30:
                raise KeyboardInterrupt
            return make(self, number)

        with monkeypatch.context() as patch:
            patch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
            patch.setattr(Crops, "__getitem__", crop)
            assert shell(*command(labels, resnet, output, "paper"))[0] == 130
        return command(labels, resnet, output, "paper")

    assert "Resuming at step 2" in shell(*interrupted(tmp_path / "a"))[2]
    shell(*command(labels, resnet, tmp_path / "b", "paper"))
    assert files(tmp_path / "a") == files(tmp_path / "b")
    status, _, messages = shell(*interrupted(tmp_path / "c"), "--contrast-weight", 0.1)
    assert (status, "Resuming" in messages) == (0, False)


def test_two_processes_keep_the_same_weights_and_bank(labels, resnet, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    arguments = [WORKER, "record", *command(labels, resnet, tmp_path / "model")]
    run = subprocess.run(
        [*launch, "--local-addr=127.0.0.1", *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    first, second = (torch.load(tmp_path / f"rank-{rank}.pt") for rank in (0, 1))
    assert not set(first["crops"]) & set(second["crops"])
    torch.testing.assert_close(first["state"], second["state"], rtol=0, atol=0)
    queued = (first["state"]["memory.class_ids"] >= 0).sum()
    assert queued == first["proposals"] + second["proposals"]
    assert min(first["proposals"], second["proposals"]) > 0
    assert run.stdout.count("threshold") == 1
    assert rarebird.info(tmp_path / "model").recipe == "fomc"
