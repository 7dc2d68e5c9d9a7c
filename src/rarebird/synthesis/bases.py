"""The pretrained diffusion models. They differ only in how a prompt and a picture get in."""

import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers.loaders.peft import PeftAdapterMixin
from safetensors import SafetensorError
from torch import Tensor, nn

from rarebird.core.errors import RarebirdError
from rarebird.models.pretrained import limit_hub_wait
from rarebird.synthesis.adapters import PromptVectors, add_lora, load_lora, save_lora
from rarebird.synthesis.options import SMALL_BASE

log = logging.getLogger(__name__)

_REVISIONS = {SMALL_BASE: "267b167dc01f0e4e61923ea244e8b988f84deb80"}


class Base(ABC):
    """A frozen UNet that wears a weighted mix of adapters, each under its folder's name."""

    side: int
    prompt_width: int
    shrink = 1

    def __init__(self, unet: Any, scheduler: Any, device: torch.device) -> None:
        self.unet, self.device = unet.requires_grad_(False).to(device), device
        self.noising = diffusers.DDPMScheduler.from_config(scheduler.config)
        self.vectors: dict[str, PromptVectors] = {}
        self._mix: dict[str, float] = {}

    def start_adapter(
        self, folder: Path, prompts: Sequence[str], rank: int, alpha: int
    ) -> list[nn.Parameter]:
        self.vectors[folder.name] = PromptVectors(prompts, self.prompt_width).to(self.device)
        return add_lora(self.unet, folder.name, rank, alpha)

    def save_adapter(self, name: str, folder: Path) -> None:
        save_lora(self.unet, name, folder)
        self.vectors[name].requires_grad_(False).save(folder)

    def wear(self, mix: Mapping[Path, float]) -> None:
        """Each weight of the UNet becomes its own plus the weighted sum of these updates."""
        for folder in (folder for folder in mix if folder.name not in self.vectors):
            try:
                self.vectors[folder.name] = PromptVectors.load(folder).to(self.device)
                load_lora(self.unet, folder.name, folder)
            except torch.OutOfMemoryError:
                raise
            except (OSError, ValueError, RuntimeError, SafetensorError) as error:
                raise RarebirdError(
                    f"The adapter {folder} is damaged, or is for another base. Delete that folder, "
                    "and run `rarebird synth learn` again."
                ) from error
        self._mix = {folder.name: weight for folder, weight in mix.items()}
        if self.vectors:
            self.unet.set_adapters(list(self._mix), list(self._mix.values()))
        self.unet.requires_grad_(False)

    def latent_shape(self, side: int) -> tuple[int, int, int]:
        return self.unet.config.in_channels, side // self.shrink, side // self.shrink

    def encode(self, pixels: Tensor, generator: Any) -> Tensor:
        """Bytes (B, H, W, 3) to what is denoised."""
        return pixels.to(self.device).permute(0, 3, 1, 2) / 127.5 - 1

    def decode(self, latents: Tensor) -> Tensor:
        """(B, H, W, 3), from 0 to 255."""
        return ((latents.float() + 1) * 127.5).clamp(0, 255).permute(0, 2, 3, 1).cpu()

    @abstractmethod
    def condition(self, prompts: Sequence[str]) -> Tensor: ...

    @abstractmethod
    def noise_in(
        self, latents: Tensor, times: Tensor, condition: Tensor, **residuals: Any
    ) -> Tensor:
        """The UNet's guess. `residuals` are ControlNet's."""


class PixelUNet(diffusers.UNet2DModel, PeftAdapterMixin):
    """diffusers loads adapters only into the UNets that take text."""


class PixelBase(Base):
    """An unconditional model of pixels. Learned vectors, added to the time's, stand for prompts."""

    def __init__(self, unet: Any, scheduler: Any, device: torch.device) -> None:
        super().__init__(unet.to(memory_format=torch.channels_last), scheduler, device)
        self.side = unet.config.sample_size
        self.prompt_width = unet.time_embedding.linear_2.out_features
        unet.class_embedding = nn.Identity()

    def condition(self, prompts: Sequence[str]) -> Tensor:
        nothing = torch.zeros(len(prompts), self.prompt_width, device=self.device)
        return sum((w * self.vectors[name](prompts) for name, w in self._mix.items()), nothing)

    def noise_in(
        self, latents: Tensor, times: Tensor, condition: Tensor, **residuals: Any
    ) -> Tensor:
        return self.unet(latents, times, condition).sample


class StableDiffusion(Base):
    side, prompt_width = 256, 0

    def __init__(self, pipeline: Any, device: torch.device) -> None:
        super().__init__(pipeline.unet, pipeline.scheduler, device)
        pipeline.text_encoder.float()  # transformers keeps the stored type, and diffusers doesn't
        self._pipeline, self.shrink = pipeline.to(device), pipeline.vae_scale_factor

    @torch.no_grad()
    def encode(self, pixels: Tensor, generator: Any) -> Tensor:
        vae = self._pipeline.vae
        posterior = vae.encode(super().encode(pixels, generator)).latent_dist
        return posterior.sample(generator) * vae.config.scaling_factor

    def decode(self, latents: Tensor) -> Tensor:
        vae = self._pipeline.vae
        return super().decode(vae.decode(latents / vae.config.scaling_factor).sample)

    @torch.no_grad()
    def condition(self, prompts: Sequence[str]) -> Tensor:
        return self._pipeline.encode_prompt(list(prompts), self.device, 1, False)[0]

    def noise_in(
        self, latents: Tensor, times: Tensor, condition: Tensor, **residuals: Any
    ) -> Tensor:
        return self.unet(latents, times, condition, **residuals).sample


def load_base(name: str, device: torch.device) -> Base:
    """From a folder or Hugging Face. Only safetensors are read, and none of the model's code."""
    pinned = {"revision": _REVISIONS.get(name)}
    limit_hub_wait()
    with loading(name, "--base"):
        kind = diffusers.DiffusionPipeline.load_config(name, **pinned)["_class_name"]
        base: Base
        if kind == "StableDiffusionPipeline":
            pipeline = diffusers.StableDiffusionPipeline.from_pretrained(
                name,
                safety_checker=None,
                feature_extractor=None,
                requires_safety_checker=False,
                use_safetensors=True,
            )
            base = StableDiffusion(pipeline, device)
        elif kind in ("DDPMPipeline", "DDIMPipeline"):
            # `save_pretrained` gives each part a folder, which the published models lack.
            parts = [part if Path(name, part).is_dir() else None for part in ("unet", "scheduler")]
            unet = PixelUNet.from_pretrained(
                name, subfolder=parts[0], use_safetensors=True, **pinned
            )
            noising = diffusers.DDPMScheduler.from_pretrained(name, subfolder=parts[1], **pinned)
            base = PixelBase(unet, noising, device)
        else:
            raise RarebirdError(f"{name} is a {kind}. Give Stable Diffusion 1.x, or a DDPM.")
    if base.noising.config.prediction_type != "epsilon":
        raise RarebirdError(f"{name} does not predict noise. Give Stable Diffusion 1.x, or a DDPM.")
    return base


@contextmanager
def short_of_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise RarebirdError(f"The GPU ran out of memory. {remedy}") from error


@contextmanager
def loading(name: str, option: str) -> Iterator[None]:
    log.info("Loading %s...", name)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except torch.OutOfMemoryError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise RarebirdError(
            f"Can't load the weights of {name} ({type(error).__name__}). Check the name and the "
            f"connection, or give {option} a folder that holds the model as diffusers saves it."
        ) from error
