"""What a user can choose about synthesis. This imports nothing heavy, because `--help` reads it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from rarebird.classifier.options import Network
from rarebird.core.errors import RarebirdError, require, require_within

Method = Literal["lora", "2lora", "plora"]
PresetName = Literal["small", "paper"]
Control = Literal["sar", "optical", "as-is", "none"]

STABLE_DIFFUSION = "stable-diffusion-v1-5/stable-diffusion-v1-5"
CANNY_CONTROLNET = "lllyasviel/control_v11p_sd15_canny"
SMALL_BASE = "google/ddpm-cifar10-32"
SAR_PROMPT = "SAR image of {class} ship"


@dataclass(frozen=True)
class SynthOptions:
    """How a generator is learned.

    Args:
        method: lora is the SAR LoRA alone, 2lora learns it on top of an optical one, and plora
            learns one for each cluster of chips. By default 2lora with --optical, or else lora.
        optical: A folder of optical chips seen from above, such as synth chips writes.
        base: A diffusers model's name or folder. By default Stable Diffusion 1.5 on CUDA, and
            else google/ddpm-cifar10-32.
        preset: The schedules. By default the paper's for Stable Diffusion, and else small.
        rank: Of each SAR LoRA.
        alpha: A LoRA's update is scaled by alpha over its rank. By default, the rank.
        apart: Learn the optical and SAR LoRAs each on the bare base, and add them at 0.6 and 1.
        clusters: How many plora makes.
        features: The classifier whose features plora clusters.
        prompt: What a class is asked for with.
        controlnet: The chips whose edges ControlNet is fine-tuned on. By default sar, where the
            base has a ControlNet.
        controlnet_base: That ControlNet's name or folder.
        side: Of a generated chip, in pixels. By default 256 for Stable Diffusion, and else the
            base's own.
        batch: How many chips a step learns from, in place of the preset's.
        steps: How many steps each stage trains for, in place of the preset's.
    """

    method: Method | None = None
    optical: Path | None = None
    base: str | None = None
    preset: PresetName | None = None
    rank: int = 16
    alpha: int | None = None
    apart: bool = False
    clusters: int = 4
    features: Network = "small"
    prompt: str = SAR_PROMPT
    controlnet: Control | None = None
    controlnet_base: str = CANNY_CONTROLNET
    side: int | None = None
    batch: int | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        for option, value, allowed in (
            ("--method", self.method or "lora", get_args(Method)),
            ("--preset", self.preset or "small", get_args(PresetName)),
            ("--features", self.features, get_args(Network)),
            ("--controlnet", self.controlnet or "none", get_args(Control)),
        ):
            require(value in allowed, option, value, " or ".join(allowed))
        require_within("--rank", self.rank, 1, 256)
        require_within("--alpha", self.alpha, 1, 1024)
        require_within("--clusters", self.clusters, 1, 64)
        require_within("--batch", self.batch, 1, 1024)
        require_within("--steps", self.steps, 1, 10**8)
        is_sound = self.side is None or self.side in range(32, 1025, 32)
        require(is_sound, "--side", self.side, "a multiple of 32, up to 1024")
        require("{class}" in self.prompt, "--prompt", self.prompt, "a text that holds {class}")
        if self.optical is None and (
            self.method == "2lora" or self.apart or self.controlnet == "optical"
        ):
            raise RarebirdError(
                "These options need optical chips. Cut some with `rarebird synth chips`, and give "
                "their folder with --optical."
            )

    @property
    def chosen_method(self) -> Method:
        return self.method or ("2lora" if self.optical else "lora")


@dataclass(frozen=True)
class FillOptions:
    """Which chips are generated.

    Args:
        classes: The classes to fill, as A,B. By default, those with fewer chips than the median.
        count: How many chips each gets. By default, enough to reach that median.
        strength: At 1, a chip is made from noise. At less, from a real chip of its class, of which
            it keeps more. By default, the preset's.
        guidance: How hard the prompt pulls, where 1 is not at all. By default, the preset's.
        sampling_steps: How many steps lead from noise to a chip. By default, the preset's.
    """

    classes: str = ""
    count: int | None = None
    strength: float | None = None
    guidance: float | None = None
    sampling_steps: int | None = None

    def __post_init__(self) -> None:
        require_within("--count", self.count, 1, 10**6)
        require_within("--strength", self.strength, 0.05, 1)
        require_within("--guidance", self.guidance, 0, 50)
        require_within("--sampling-steps", self.sampling_steps, 2, 250)
