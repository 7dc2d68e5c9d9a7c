import os
from pathlib import Path

import pytest
import torch
from helpers import shrink_fomc, squares_scene, write_dota, write_image
from safetensors.torch import save_file

import rarebird
from rarebird.cli import main
from rarebird.core.runtime import refuse_telemetry
from rarebird.recipes.quick.budget import BUDGETS, Budget


def pytest_configure():
    refuse_telemetry()  # some tests import ONNX Runtime themselves


def pytest_xdist_setupnodes():
    """The workers share the cores, since tiny networks gain little from a second thread."""
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, os.cpu_count() // 2)))


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A tiny DINOv2 with random weights, as `transformers` saves one."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=4, num_attention_heads=2, image_size=70)
    network = Dinov2Model(config)
    with torch.no_grad():
        for parameter in network.parameters():  # so that no scale is 1 and no bias is 0
            parameter += 0.02 * torch.randn_like(parameter)
    folder = tmp_path_factory.mktemp("backbone")
    network.save_pretrained(folder)
    return folder


@pytest.fixture
def few_steps(monkeypatch):
    monkeypatch.setitem(BUDGETS, "normal", Budget(views=24, scout_steps=10, steps=10, crops=60))


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A located scene of bright blocks, three of them boxed, and its full truth."""
    folder = tmp_path_factory.mktemp("site")
    pixels, boxes = squares_scene()
    write_image(folder / "scene.tif", pixels, crs="EPSG:32631")
    write_dota(folder / "scene.txt", boxes[:3])
    write_dota(folder / "truth" / "scene.txt", boxes)
    return folder


@pytest.fixture(scope="session")
def model_folder(site, backbone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "blocks"
    rarebird.learn(site / "scene.txt", folder, backbone=backbone, effort="low")
    return folder


@pytest.fixture
def shell(capsys):
    """Run the command line in this process. Returns the exit status, stdout and stderr."""

    def run(*arguments):
        capsys.readouterr()
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("RAREBIRD_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real data in {folder}; set RAREBIRD_DATA")
    return folder


@pytest.fixture(scope="session")
def resnet(tmp_path_factory):
    """A ResNet-18 with random weights, as timm saves one."""
    from torchvision.models import resnet18

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("resnet")
    save_file(resnet18().state_dict(), folder / "model.safetensors")
    return folder


@pytest.fixture
def small_crops(monkeypatch):
    shrink_fomc(monkeypatch.setattr)


@pytest.fixture(scope="session")
def tiny_bases(tmp_path_factory):
    """`sd`, `canny` and `ddpm`, as diffusers saves them."""
    from diffusion_models import save_tiny_models

    return save_tiny_models(tmp_path_factory.mktemp("bases"))
