"""The verbs of synthesis, on tiny random models."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import files, write_chips, write_text
from PIL import Image
from safetensors.torch import load_file

import rarebird
from rarebird import FillOptions, SynthOptions
from rarebird.classifier import learn as classifier_learn
from rarebird.core.reading import Reading
from rarebird.data.chips import frame, read_chips
from rarebird.io.chips import Record, find_chips, read_record, write_chip
from rarebird.synthesis import denoising
from rarebird.synthesis.adapters import LORA_FILE
from rarebird.training import loop

FEW = FillOptions(count=3, sampling_steps=2)


@pytest.fixture(autouse=True)
def short_classifiers(monkeypatch):
    monkeypatch.setitem(classifier_learn.STEPS, "normal", 8)


@pytest.fixture(scope="module")
def place(tmp_path_factory, tiny_bases):
    """Chips, a generator, and what it made."""
    folder = tmp_path_factory.mktemp("synth")
    for name, counts, seed in (
        ("train", (12, 7, 2), 0),
        ("test", (2, 2, 2), 100),
        ("air", (2,) * 3, 200),
    ):
        write_chips(folder / name, counts, seed)
    shutil.copytree(tiny_bases / "ddpm", folder / "ddpm")
    rarebird.synth.learn(folder / "train", folder / "gen", options_for(folder))
    rarebird.synth.generate(folder / "gen", folder / "train", folder / "made", FEW)
    return folder


def options_for(place, **changes):
    options = SynthOptions(base=str(place / "ddpm"), optical=place / "air", rank=2, steps=4)
    return replace(options, **changes)


def adapters(home):
    return {f.parent.name: load_file(f) for f in sorted(home.glob(f"*/{LORA_FILE}"))}


def test_stable_diffusion_with_controlnet_trains_and_samples(shell, place, tiny_bases, tmp_path):
    models = "--base", tiny_bases / "sd", "--controlnet-base", tiny_bases / "canny"
    status, out, _ = shell(
        *("synth", "learn", place / "train", "-o", tmp_path / "gen", *models, "--side", 32),
        *("--method", "plora", "--clusters", 2, "--optical", place / "air", "--steps", 2),
    )
    assert status == 0 and "weight of cluster" in out and (tmp_path / "gen/clusters.png").exists()
    card = json.loads((tmp_path / "gen/generator.json").read_text())
    assert [sum(row) for row in card["clusters"]["chips"].values()] == [12, 7, 2]
    assert [sum(mix.values()) for mix in card["mixes"].values()] == pytest.approx([2, 2, 2])
    learned = adapters(tmp_path / "gen")
    assert [name[:-13] for name in learned] == ["cluster-1", "cluster-2", "optical"]
    assert all(v.any() for each in learned.values() for v in each.values())
    name = "diffusion_pytorch_model.safetensors"
    before, after = (
        load_file(folder / name)["conv_in.weight"]
        for folder in (tiny_bases / "canny", tmp_path / "gen" / card["controlnet"]["source"])
    )
    assert 0 < (after - before).abs().max() < 1e-3

    arguments = tmp_path / "gen", place / "train", "-o", tmp_path / "made", "--sampling-steps", 2
    assert shell("synth", "generate", *arguments)[1].split() == ["class", "chips", "small", "5"]
    origin = read_record(tmp_path / "made/small/synthetic-0005.png").origin
    assert (origin["guidance"], origin["prompt"]) == (7.5, "SAR image of small ship")
    assert origin["from_chip"].startswith("small/") and str(tmp_path.parent) not in str(origin)


def test_a_stopped_run_ends_as_an_unbroken_one(place, tmp_path, monkeypatch):
    calls, forward = [], denoising.Denoising.forward

    def stopping(*arguments):
        calls.append(1)
        if len(calls) in (3, 8):  # once in each stage
            raise KeyboardInterrupt
        return forward(*arguments)

    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(denoising.Denoising, "forward", stopping)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            rarebird.synth.learn(place / "train", tmp_path, options_for(place))
    rarebird.synth.learn(place / "train", tmp_path, options_for(place))
    assert len(calls) == 4 + 4 + 2
    torch.testing.assert_close(adapters(tmp_path), adapters(place / "gen"), atol=0, rtol=0)


def test_generating_resumes_and_a_seed_gives_the_same_chips(place, tmp_path):
    made = shutil.copytree(place / "made", tmp_path / "made")
    (made / "small/synthetic-0002.png").unlink()
    rarebird.synth.generate(place / "gen", place / "train", made, FEW)
    assert files(made) == files(place / "made")
    chips = [np.asarray(Image.open(file)) for file in made.glob("*/*.png")]
    assert [chip.shape for chip in chips] == [(16, 16)] * 3 and (chips[0] != chips[1]).any()


def test_apart_adds_the_plain_sar_lora_to_the_optical_one(place, tmp_path):
    home = shutil.copytree(place / "gen", tmp_path / "gen")
    stacked, alone, apart = (
        rarebird.synth.learn(place / "train", home, options_for(place, **each)).mixes["small"]
        for each in ({}, {"method": "lora"}, {"apart": True})
    )
    optical, on_top = stacked
    assert apart == {optical: 0.6, **alone} and on_top not in alone
    assert len(adapters(home)) == 3


def test_no_test_chip_reaches_training_clustering_conditioning_or_selection(place, tmp_path):
    """Other test chips change the report, and not a byte of anything that was learned or made."""
    learning = options_for(place, method="plora", clusters=2, steps=2)
    results, other = [], write_chips(tmp_path / "other", (5, 1, 3), seed=300)
    shutil.rmtree(other / "round")
    for name, test in (("a", place / "test"), ("b", other)):
        extras = {"learning": learning, "filling": replace(FEW, strength=0.5), "ranks": [2]}
        score = rarebird.synth.score(
            place / "train", [], tmp_path / name, test=test, repeats=2, **extras
        )
        kept = {k: v for k, v in files(tmp_path / name).items() if "score.json" not in str(k)}
        results.append(
            (
                list(score.arms["plain"].classes),
                {k: v for k, v in kept.items() if LORA_FILE not in str(k)},
            )
        )
    assert results[0][0] != results[1][0] and results[0][1] == results[1][1]
    loras = (adapters(tmp_path / name / "generator") for name in "ab")
    torch.testing.assert_close(*loras, atol=0, rtol=0)


def test_score_compares_methods_and_finds_a_copy(shell, place, tmp_path):
    (tmp_path / "mine/small").mkdir(parents=True)
    shutil.copy(place / "train/round/3.png", tmp_path / "mine/small/copy.png")
    arguments = (
        *("synth", "score", place / "train", tmp_path / "mine", "-o", tmp_path / "out"),
        *("--test", place / "test", "--repeats", 2, "--compare", "--optical", place / "air"),
        *(
            "--base",
            place / "ddpm",
            "--steps",
            1,
            "--count",
            2,
            "--sampling-steps",
            2,
            "--strength",
            1,
        ),
    )
    status, out, _ = shell(*arguments)
    assert status == 0 and "95% interval" in out
    result = json.loads((tmp_path / "out/score.json").read_text())
    assert list(result["arms"]) == ["plain", "long-tail recipe", "mine", "lora", "2lora", "plora"]
    assert result["quality"]["mine"]["small"]["copies"] == {"small/copy.png": "round/3.png"}
    assert result["quality"]["plora"]["small"]["copies"] == {} and result["size"] == 16
    assert (tmp_path / "out/plora.png").exists()


@pytest.mark.parametrize(
    ("change", "command", "message"),
    [
        ("train/empty/notes.md", "synth learn train -o new", "has no chips"),
        ("train/round/cut.png", "synth learn train -o new", "cut.png"),
        ("-train/small/0.png", "synth learn train -o new", "'small' has one chip"),
        ("-ddpm/unet/*.safetensors", "synth learn train -o new --base ddpm", "Can't load the"),
        ("", "synth learn train -o new --base ddpm --controlnet sar", "has no ControlNet"),
        ("", "synth learn train -o new --method 2lora", "--optical"),
        ("air/metadata.jsonl", "synth learn train -o new --optical air", "line 1"),
        ("", "synth learn train -o test", "is not a generator"),
        ("", "synth learn train -o train/new", "is inside"),
        ("", "synth generate gen test -o new", "exactly the chips"),
        ("", "synth generate ddpm train -o new", "no generator"),
        ("", "synth generate gen train -o new --classes boat", "no class 'boat'"),
        ("", "synth generate gen train -o new --classes round", "not rarer"),
        ("", "synth generate gen train -o made --seed 1", "these settings"),
        ("", "synth generate gen train -o test", "these settings"),
        ("-gen/sar-*/prompts.*", "synth generate gen train -o new", "is damaged"),
        ("", "synth score train -o new", "--compare"),
        ("", "synth score train -o new --ranks 2,x", "--ranks must be numbers"),
        ("", "synth score train -o new --ranks 2,300", "not 300"),
        ("", "synth score train made -o new --test train", "same as the training chip"),
        ("", "synth score train made -o new --test made", "is synthetic"),
        ("", "synth score train test -o new --test test", "same as the training chip"),
        ("", "synth score train -o new --ranks 2,4 --optical test --test test", "same as the"),
        ("", "synth generate gen train -o made --count 2 --sampling-steps 2", "these settings"),
        ("", "classify learn train -o train/new", "is inside"),
        ("", "synth score air made -o new", "from other chips"),
        ("", "classify learn made -o new", "is synthetic"),
    ],
)
def test_bad_input_gets_a_message_before_training(
    shell, place, tmp_path, monkeypatch, change, command, message
):
    monkeypatch.chdir(here := shutil.copytree(place, tmp_path / "here"))
    monkeypatch.setattr(loop, "progress", None)
    if change.startswith("-"):
        next(here.glob(change[1:])).unlink()
    elif change:
        write_text(here / change, "?")
    before = files(here)
    status, out, err = shell(*command.split())
    assert (status, out, files(here)) == (1, "", before)
    assert message in err.splitlines()[-1]


def test_a_classifier_sees_real_chips_no_sharper_than_the_synthetic_ones(place, caplog):
    def side(**options):
        return rarebird.classify.learn(place / "train", **options).card.framing.side

    with Image.open(place / "made/small/synthetic-0001.png") as chip:
        assert side(synthetic=place / "made") == chip.width < side()
    assert "blurred" not in caplog.text
    assert side(synthetic=place / "made", size=32) == 32 and "blurred" in caplog.text


def test_a_renamed_synthetic_chip_is_never_test_data(place, tmp_path):
    test = shutil.copytree(place / "test", tmp_path / "test")
    shutil.copy(place / "made/small/synthetic-0001.png", test / "round/9.tif")
    with pytest.raises(rarebird.RarebirdError, match=r"9\.tif is synthetic"):
        rarebird.classify.evaluate(rarebird.classify.learn(place / "train"), test)


def test_chips_under_the_wrong_name_are_judged_to_hurt(place, tmp_path, monkeypatch):
    monkeypatch.setitem(classifier_learn.STEPS, "normal", 40)
    monkeypatch.setattr(classifier_learn, "_SYNTHETIC_UNTIL", 1)
    monkeypatch.setattr(classifier_learn, "_SYNTHETIC_SHARE", 0.99)
    monkeypatch.setattr(classifier_learn, "_HEAD_STARTS", np.zeros(1))
    fresh = write_chips(tmp_path / "fresh", (60, 1, 6), seed=400)
    shutil.copytree(fresh / "small", tmp_path / "right/small")
    shutil.copytree(fresh / "=long", tmp_path / "wrong/small")
    sets = tmp_path / "right", tmp_path / "wrong"
    score = rarebird.synth.score(
        place / "train", sets, tmp_path / "out", test=place / "test", repeats=2
    )
    right, wrong = (score.quality[name]["small"] for name in ("right", "wrong"))
    assert (right.recognised, wrong.recognised) == (1, 0)
    assert right.fid < wrong.fid and right.kid < wrong.kid
    assert score.gains["wrong"].mean < 0 <= score.gains["right"].mean


def test_a_chip_enlarged_for_the_generator_comes_back_with_its_speckle(place, tmp_path):
    chips = read_chips(find_chips(place / "train"), Reading())
    record = Record(is_synthetic=True, framing=chips.framing(256), origin={})
    write_chip(tmp_path / "a.png", chips.unblurred(record.framing, [0])[0], record)
    back = frame({"a": tmp_path / "a.png"}, chips.framing())
    np.testing.assert_array_equal(back, chips.pixels(chips.framing(), [0]))
