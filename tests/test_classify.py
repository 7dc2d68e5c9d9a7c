import csv
import json
import shutil

import numpy as np
import pytest
import torch
from helpers import files, paint, write_chips, write_dota, write_image, write_text
from safetensors.torch import save_file
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support
from torchvision.models import resnet18, resnet50

import rarebird
from rarebird.classifier import learn, vote
from rarebird.classifier.options import ClassifierOptions
from rarebird.core.reading import Reading
from rarebird.data.chips import Examples, read_chips
from rarebird.evaluation.confusion import score_chips
from rarebird.io.chips import find_chips
from rarebird.models.chip_net import ChipNet
from rarebird.models.resnet import ResNet
from rarebird.training.team import Team


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """Long-tailed chips, even ones to test on, and a model."""
    folder = tmp_path_factory.mktemp("chips")
    write_chips(folder / "test", (6, 6, 6), seed=1000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(learn.STEPS, "normal", 120)
        rarebird.classify.learn(write_chips(folder / "train", (40, 8, 2), seed=0), folder / "model")
    return folder


def test_a_class_of_two_chips_is_learned(shell, place, tmp_path):
    arguments = place / "model", place / "test", "--confusion", tmp_path / "a.png"
    result = json.loads(shell("classify", "evaluate", *arguments, "--json")[1])
    assert (result["macro_f1"], result["confusion"]["small"]["small"]) == (1, 6)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_predict_takes_any_size_and_depth_and_keeps_names_as_text(shell, place, tmp_path):
    write_chips(tmp_path / "in", (1, 1, 1), seed=50, side=45)
    deep = paint((32, 32), [(16, 16, 22, 4, 0)])[..., 0].astype(np.uint16) * 257
    write_image(tmp_path / "in/deep.tif", deep)
    assert (
        shell("classify", "predict", place / "model", tmp_path / "in", "-o", tmp_path / "a.csv")[0]
        == 0
    )
    with (tmp_path / "a.csv").open() as file:
        assert [row[:2] for row in csv.reader(file)] == [
            ["image", "class"],
            ["'=long/0.png", "'=long"],
            ["deep.tif", "'=long"],
            ["round/0.png", "round"],
            ["small/0.png", "small"],
        ]


def test_another_band_that_holds_power_is_read_as_the_plain_image(place, tmp_path, caplog):
    boxes = [(16, 16, 22, 4, 0)]
    amplitude = paint((32, 32), boxes)[..., 0] * np.float32(0.0123)
    write_image(tmp_path / "plain/round/a.tif", amplitude)
    write_image(tmp_path / "odd/round/a.tif", np.dstack([amplitude.T, amplitude**2]))
    rarebird.convert(
        write_dota(tmp_path / "a.txt", boxes),
        layer := tmp_path / "a.gpkg",
        to="gpkg",
        images=tmp_path / "plain",
    )
    model, told = rarebird.Classifier.load(place / "model"), {"bands": "2", "values": "power"}

    def scores(name, **options):
        chips = rarebird.classify.predict(model, tmp_path / name, **options)
        boxed = rarebird.classify.predict(model, layer, images=tmp_path / name, **options)
        return [*chips.scores, *boxed.scores]

    expected = pytest.approx(scores("plain"), abs=1e-3)
    assert scores("odd", **told) == expected and "lacks the bands" not in caplog.text
    assert scores("odd", bands="2") != expected
    assert scores("odd") != expected and "lacks the bands" in caplog.text
    results = (
        rarebird.classify.evaluate(model, tmp_path / name, **options)
        for name, options in (("plain", {}), ("odd", told))
    )
    assert next(results) == next(results)


@pytest.mark.parametrize("verb", [rarebird.classify.predict, rarebird.classify.evaluate])
def test_loose_chips_that_lack_the_models_bands_get_one_warning(place, tmp_path, caplog, verb):
    verb(place / "model", place / "test")
    for name in "ab":
        write_image(tmp_path / f"round/{name}.tif", np.full((32, 32, 2), 9, np.uint8))
    verb(place / "model", tmp_path)
    assert caplog.text.count("lacks the bands") == 1
    assert "a.tif lacks the bands" in caplog.text


def test_a_seed_gives_one_model(place, tmp_path, monkeypatch):
    monkeypatch.setitem(learn.STEPS, "normal", 10)
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        rarebird.classify.learn(place / "train", tmp_path / name, seed=seed)
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert files(tmp_path / "a").keys() != files(tmp_path / "c").keys()


def test_scores_agree_with_scikit_learn():
    rng, names = np.random.default_rng(0), list("abcde")
    truth, given = rng.choice(names[:4], 200).tolist(), rng.choice(names[1:], 200).tolist()
    result = score_chips(truth, given, names)
    expected = precision_recall_fscore_support(
        truth, given, labels=names[:4], average=None, zero_division=0
    )
    ours = [(s.precision, s.recall, s.f1, s.chips) for s in result.classes.values()]
    np.testing.assert_allclose(ours, np.transpose(expected))
    rows = [list(row.values()) for row in result.confusion.values()]
    assert rows == confusion_matrix(truth, given, labels=names)[:4].tolist()


@pytest.mark.parametrize(
    ("extra", "command", "message"),
    [
        ("train/empty/notes.md", "classify learn train -o new", "has no chips"),
        ("train/round/cut.png", "classify learn train -o new", "cut.png"),
        ("", "classify learn lone -o new", "'small' has one chip"),
        ("", "classify learn . -o ../new", "not classes"),
        ("", "classify learn train/round -o new", "chips, but no folders"),
        ("test/other/a.png", "classify evaluate model test", "no class 'other'"),
        ("", "classify predict model test -o a.gpkg", ".csv"),
        ("", "classify predict missing test -o a.csv", "no model"),
        ("", "detect model test -o a.csv", "names chips"),
    ],
)
def test_bad_input_gets_a_message_before_training(
    shell, place, tmp_path, monkeypatch, extra, command, message
):
    monkeypatch.chdir(shutil.copytree(place, tmp_path / "here"))
    monkeypatch.setattr(learn, "learn_voters", None)
    write_chips(tmp_path / "here/lone", (2, 2, 1), seed=0)
    if extra:
        write_text(tmp_path / "here" / extra, "?")
    status, out, err = shell(*command.split())
    assert (status, out) == (1, "")
    assert message in err.splitlines()[-1]


def test_classes_are_drawn_equally_and_real_chips_keep_half():
    labels = torch.tensor([0] * 8 + [1] * 2 + [2] * 3 + [1] * 10 + [2])
    chances = learn.balanced(labels, torch.tensor([8, 2, 3]))
    sums = [part.sum().item() for part in chances.split([8, 2, 3, 10, 1])]
    assert sums == pytest.approx([1, 0.5, 0.75, 0.5, 0.25])


def test_a_vote_is_by_majority_and_checkpoints_are_ranked_on_chips_held_aside():
    def voter(*logits):
        network = ChipNet("small", 3, 1).eval().requires_grad_(False)
        network.head.weight.zero_()
        network.head.bias.copy_(torch.tensor(logits))
        return network

    sure, mild, also = voter(9, 0, 0), voter(0, 0.1, 0), voter(0, 0.2, 0)
    chips = Examples(
        np.arange(20, dtype=np.uint8).repeat(768).reshape(20, 16, 16, 3), np.repeat([0, 1], [2, 18])
    )
    assert vote.scores([sure, mild, also], chips.pixels[:1]).argmax() == 1
    kept, aside = vote.hold_aside(chips, seed=0)
    assert aside.class_ids.tolist() == [1] * 3
    assert sorted([*kept.pixels[:, 0, 0, 0], *aside.pixels[:, 0, 0, 0]]) == list(range(20))
    assert vote.best_checkpoints([mild, also, sure], aside, 2) == [also, mild]


def test_the_resnet_learns_as_torchvisions_does():
    torch.manual_seed(0)
    theirs, ours, chips = resnet18(), ResNet(18, learns_whole=True), torch.randn(4, 3, 64, 64)
    theirs.fc = torch.nn.Identity()
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(ours(chips)[-1].mean(dim=(2, 3)), theirs(chips), atol=1e-4, rtol=0)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)
    assert all(each.requires_grad for each in ours.parameters())


@pytest.mark.parametrize("side", [16, 17])
def test_gradients_of_the_smallest_chips_do_not_depend_on_freed_memory(side):
    torch.manual_seed(0)
    network = ChipNet("resnet50", 3, 1).to(memory_format=torch.channels_last)
    chips, gradients = torch.rand(41, 1, side, side), []
    for litter in (0.0, np.nan, np.nan):
        loss = network(chips).square().mean()
        [torch.full((10**power,), litter) for power in (3, 4, 5, 6) * 8]
        gradients.append(torch.autograd.grad(loss, network.body.layer4[0].conv2.weight)[0])
    assert all(torch.equal(each, gradients[0]) for each in gradients)


def test_resnet50_with_a_vote_is_saved_and_described(shell, place, tmp_path, monkeypatch):
    monkeypatch.setitem(learn.RESNET_EPOCHS, "normal", 2)
    save_file(resnet50().state_dict(), tmp_path / "model.safetensors")
    options = "--network", "resnet50", "--backbone", tmp_path, "--vote", 2, "--size", 16
    assert shell("classify", "learn", place / "train", "-o", tmp_path / "m", *options)[0] == 0
    assert "resnet50, at 16 px, with 2 voter(s)" in shell("info", tmp_path / "m")[1]
    assert len(rarebird.classify.predict(tmp_path / "m", place / "test").scores) == 18


@pytest.mark.parametrize(("margin", "weight"), [(9.0, 0.5), (0.7, 0.25), (-0.4, -0.25)])
def test_the_rare_class_gets_the_most_head_start_that_costs_the_common_one_nothing(margin, weight):
    learned = np.array([[margin, 0]] * 100 + [[0, 9]] * 10)  # the counts' logs differ by 2.3
    starts = learn.head_starts(learned, np.repeat([0, 1], [100, 10]))
    assert starts[1] - starts[0] == pytest.approx(weight * np.log(10))


@pytest.mark.parametrize("plain", [False, True])
def test_which_chips_are_drawn_and_when(monkeypatch, plain):
    """Each chip's brightness is its number: 0 to 59 and 60 to 65 are real, the rest synthetic."""
    pixels = np.arange(72, dtype=np.uint8).repeat(768).reshape(72, 16, 16, 3)
    real, synthetic = (
        Examples(pixels[:66], np.repeat([0, 1], [60, 6])),
        Examples(pixels[66:], np.ones(6, int)),
    )
    drawn, jittered = [], learn.jittered
    monkeypatch.setattr(
        learn, "jittered", lambda p, g: drawn.append(p[:, 0, 0, 0]) or jittered(p, g)
    )
    monkeypatch.setitem(learn.STEPS, "normal", 30)
    learn.learn_voters(
        real, synthetic, ClassifierOptions(plain=plain, vote=2), Team(torch.device("cpu"))
    )
    drawn, aside = np.stack(drawn), vote.hold_aside(real, seed=0)[1].pixels[:, 0, 0, 0]
    assert set(drawn.ravel()) == set(range(72)) - set(aside)
    assert (drawn >= 60).mean() == pytest.approx(11 / 61 if plain else 0.5, abs=0.05)
    assert (drawn[:12] >= 66).any() and (drawn[12:] >= 66).any() == plain


def test_no_class_of_deep_chips_is_clipped_to_white(tmp_path):
    rng = np.random.default_rng(0)
    for name, amplitude in {"a": 600, "b": 3000, "c": 6000}.items():
        for n in range(18):
            chip = rng.rayleigh(100, (32, 32))
            chip[14:18, 10:22] = amplitude
            write_image(tmp_path / name / f"{n}.tif", chip.astype(np.uint16))
    chips = read_chips(find_chips(tmp_path), Reading())
    middles = chips.pixels(chips.framing(), [0, 18, 36])[:, 16, 16, 0]
    assert middles.tolist() == pytest.approx([25, 127, 255], abs=3)
