"""The parts of synthesis, each against an answer found another way."""

import diffusers
import numpy as np
import pytest
import scipy.linalg
import scipy.stats
import torch
from diffusion_models import stable_diffusion
from helpers import paint
from safetensors.torch import load_file

from rarebird.synthesis.adapters import LORA_FILE
from rarebird.synthesis.bases import StableDiffusion, load_base
from rarebird.synthesis.clusters import cluster, prototype_weights, table_of
from rarebird.synthesis.control import edges_of, load_controlnet, residuals
from rarebird.synthesis.presets import PRESETS, Sampling, controlnet_weight
from rarebird.synthesis.quality import COPY_BELOW, frechet_distance, kernel_distance, nearest_real
from rarebird.synthesis.sampling import SOLVER, sample
from rarebird.synthesis.verdict import Gain

CPU = torch.device("cpu")
TABLE_A4 = np.array(
    [
        [1513, 153, 417, 1299],
        [876, 128, 76, 843],
        [354, 149, 45, 368],
        [239, 4, 23, 89],
        [171, 2, 8, 91],
    ]
)


def random_adapter(base, folder, rank, alpha):
    for factor in base.start_adapter(folder, ["a ship"], rank, alpha):
        factor.data.normal_(0, 0.3)
    base.vectors[folder.name].table.data.normal_()
    folder.mkdir()
    base.save_adapter(folder.name, folder)
    return folder


def test_the_tankers_weights_are_the_papers():
    assert TABLE_A4.sum(axis=0).tolist() == [3153, 436, 569, 2690]
    class_ids, cluster_ids = np.indices(TABLE_A4.shape).reshape(2, -1).repeat(TABLE_A4.ravel(), 1)
    weights = prototype_weights(table_of(class_ids, cluster_ids))
    assert weights[3].round(3).tolist() == [0.478, 0.058, 0.255, 0.209]


def test_clusters_are_numbered_by_size_and_never_empty():
    features = np.repeat([[0.0], [5], [9]], [2, 7, 4], axis=0)
    assert cluster(features, 4, seed=0).tolist() == [2] * 2 + [0] * 7 + [1] * 4


def test_the_papers_preset_gives_its_schedules():
    paper = PRESETS["paper"]
    assert (paper.optical.steps(3200), paper.sar.steps(3200)) == (20_000, 10_000)
    assert paper.controlnet.steps(400) == 3000
    assert (controlnet_weight(9), controlnet_weight(10)) == (0.8, 0.4)


@pytest.mark.parametrize("kind", ["sd", "ddpm"])
def test_a_mix_is_the_weighted_sum_of_the_updates(tiny_bases, tmp_path, kind):
    torch.manual_seed(0)
    maker, base, plain = (load_base(str(tiny_bases / kind), CPU) for _ in range(3))
    shapes = {"one": (2, 6, 0.3), "two": (4, 2, 0.7), "unworn": (2, 2, 0)}
    for name, (rank, alpha, weight) in shapes.items():
        stored = load_file(random_adapter(maker, tmp_path / name, rank, alpha) / LORA_FILE)
        for key in (key for key in stored if "lora_A" in key):
            update = stored[key.replace("lora_A", "lora_B")] @ stored[key]
            layer = key.removeprefix("unet.").replace("lora_A.", "")
            plain.unet.get_parameter(layer).add_(weight * alpha / rank * update)
    base.wear({tmp_path / "unworn": 1.0, tmp_path / "one": 5.0})
    base.wear({tmp_path / "one": 0.3, tmp_path / "two": 0.7})
    seen = torch.randn(1, *base.latent_shape(32)), torch.tensor([500]), base.condition(["a ship"])
    torch.testing.assert_close(base.noise_in(*seen), plain.noise_in(*seen), atol=1e-4, rtol=0)
    if kind == "ddpm":
        one, two = (maker.vectors[name].table.sum(dim=0) for name in ("one", "two"))
        torch.testing.assert_close(seen[2][0], 0.3 * one + 0.7 * two)


def test_diffusers_loads_an_adapter_and_samples_the_same_chip(tiny_bases, tmp_path, monkeypatch):
    monkeypatch.setattr("rarebird.models.device.has_bfloat16", lambda device: False)
    base, controlnet = (
        load_base(str(tiny_bases / "sd"), CPU),
        load_controlnet(str(tiny_bases / "canny"), CPU),
    )
    base.wear({random_adapter(base, tmp_path / "lora", rank=2, alpha=5): 1.0})
    real = paint((32, 32), [(16, 16, 20, 6, 0.4)])[None]
    how, seeded = Sampling(4, 7.5, 1), lambda: [torch.Generator().manual_seed(3)]
    ours = sample(base, "a ship", real, seeded(), how, controlnet, 0.4)

    theirs = diffusers.StableDiffusionControlNetPipeline.from_pretrained(
        tiny_bases / "sd", controlnet=controlnet
    )
    theirs.load_lora_weights(tmp_path / "lora")
    solver = diffusers.DPMSolverMultistepScheduler
    theirs.scheduler = solver.from_config(theirs.scheduler.config, **SOLVER)
    assert edges_of(real).sum() > 100
    expected = theirs(
        "a ship",
        edges_of(real),
        num_inference_steps=4,
        guidance_scale=7.5,
        controlnet_conditioning_scale=0.4,
        generator=seeded(),
        output_type="np",
    ).images
    np.testing.assert_allclose(ours, expected * 255, atol=0.1)


def test_a_base_that_is_stored_in_half_precision_runs(tiny_bases, tmp_path):
    stored = diffusers.StableDiffusionPipeline.from_pretrained(tiny_bases / "sd")
    stored.to(dtype=torch.float16).save_pretrained(tmp_path)
    latents, time = torch.ones(1, 4, 4, 4), torch.tensor([500])
    half, full = (
        base.noise_in(latents, time, base.condition(["a ship"]))
        for base in (load_base(str(each), CPU) for each in (tmp_path, tiny_bases / "sd"))
    )
    torch.testing.assert_close(half, full, atol=0.02, rtol=0)


def test_the_published_configs_fit(tmp_path):
    meta = torch.device("meta")
    with meta:
        pipeline, controlnet = stable_diffusion()
    parts = pipeline.unet, pipeline.vae, pipeline.text_encoder, controlnet
    counts = [part.num_parameters() for part in parts]
    assert counts == [859_520_964, 83_653_863, 123_060_480, 361_279_120]

    base = StableDiffusion(pipeline, meta)
    factors = base.start_adapter(tmp_path / "lora", [], rank=4, alpha=4)
    assert sum(each.numel() for each in factors) == 797_184
    real = np.zeros((2, base.side, base.side, 3), dtype=np.uint8)
    latents = base.encode(torch.from_numpy(real), None)
    seen = latents, torch.tensor([1, 2], device=meta), torch.empty(2, 77, 768, device=meta)
    guess = base.noise_in(*seen, **residuals(controlnet, *seen, edges_of(real), 0.4))
    assert guess.shape == latents.shape == (2, *base.latent_shape(256)) == (2, 4, 32, 32)


@pytest.mark.parametrize("count", [5, 60])
def test_fid_and_kid_agree_with_their_formulas(count):
    rng = np.random.default_rng(count)
    a, b = rng.normal(size=(count, 8)), rng.normal(0.5, 2, (40, 8))
    ca, cb = np.cov(a.T), np.cov(b.T)
    root = np.sqrt(scipy.linalg.eigvals(ca @ cb)).real.sum()
    fid = np.square(a.mean(0) - b.mean(0)).sum() + np.trace(ca + cb) - 2 * root
    assert frechet_distance(a, b) == pytest.approx(fid, rel=1e-5)

    def mean_kernel(xs, ys):
        pairs = (
            (x, y) for i, x in enumerate(xs) for j, y in enumerate(ys) if xs is not ys or i != j
        )
        return np.mean([(x @ y / 8 + 1) ** 3 for x, y in pairs])

    kid = mean_kernel(a, a) + mean_kernel(b, b) - 2 * mean_kernel(a, b)
    assert kernel_distance(a, b) == pytest.approx(kid)


@pytest.mark.parametrize(("side", "shift"), [(32, (1, -2)), (64, (1, 1)), (128, (4, -2))])
def test_a_copy_is_found_though_mirrored_moved_and_dimmed(side, shift):
    rng = np.random.default_rng(0)
    boxes = [(side / 2, side / 2, side / 2, side / 5, angle) for angle in np.linspace(0, 3, 22)]
    shapes = np.stack([paint((side, side), [box]) for box in rng.permutation(boxes)]) / 3
    chips = (shapes * rng.rayleigh(1, (22, side, side, 1))).clip(0, 255).astype(np.uint8)
    disguised = np.roll(chips[7, :, ::-1], shift, axis=(0, 1)) // 2
    rows, distances = nearest_real(chips[:20], np.stack([disguised, *chips[20:]]))
    assert (rows[0], (distances < COPY_BELOW).tolist()) == (7, [True, False, False])


def test_the_interval_is_that_of_a_paired_t_test():
    scores, without = [0.7, 0.74, 0.71], [0.6, 0.63, 0.62]
    gain, expected = Gain.of(scores, without), scipy.stats.ttest_rel(scores, without)
    assert (gain.low, gain.high) == pytest.approx(expected.confidence_interval())
    others = Gain.of(without, scores), Gain.of(scores, [0.6, 0.8, 0.62])
    assert [each.verdict for each in (gain, *others)] == ["helped", "hurt", "no clear effect"]
