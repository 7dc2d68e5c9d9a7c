"""Our S2A-Net against mmrotate's, with the same random weights imported. Fails past 1e-3."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from measure import run
from peer_setup import SCRIPTS, mmrotate_python

from rarebird.models import device
from rarebird.models.anchor_coding import STRIDES, Truth, decode
from rarebird.models.objective import FomcObjective
from rarebird.models.pixels import standardise
from rarebird.models.published import read_published
from rarebird.models.s2anet import S2ANet

TOLERANCE = 1e-3


@torch.no_grad()
def compare(layout: str, folder: Path) -> float:
    run(mmrotate_python(), SCRIPTS / "outputs.py", folder, layout)
    theirs, checkpoint = torch.load(folder / "outputs.pt"), folder / "checkpoint.pth"
    if layout == "0.x":
        torch.save(as_old_layout(torch.load(folder / "weights.pt")), checkpoint)
    shape, weights, _ = read_published(checkpoint)
    network = S2ANet(shape, 15, upright=False).train()
    network.load_state_dict(weights)

    pixels = theirs["pixels"]
    out, pyramid = network(pixels), network.neck(network.backbone(standardise(pixels)))
    ours = out._asdict() | {
        "pyramid": torch.cat([level.flatten(2).mT for level in pyramid], dim=1),
        "boxes": decode(out.refined, out.deltas, upright=False),
    }
    cells, worst = [level[0, 0].numel() for level in pyramid], 0.0
    print(f"\nLayout {layout}: the largest difference at strides {STRIDES}")
    for name in ("pyramid", "rough_logits", "refined", "logits", "deltas", "boxes"):
        errors = (ours[name] - theirs[name]).abs()
        if name in ("refined", "boxes"):  # in box sizes, and radians
            errors[..., :4] /= theirs[name][..., 2:4].amax(dim=-1, keepdim=True)
        levels = (f"{level.max():.1e}" for level in errors.split(cells, dim=1))
        print(f"{name:13}", *levels, f" (values spread by {theirs[name].std():.2f})")
        worst = max(worst, errors.max().item())

    if layout == "0.x":  # 1.x codes its first stage from anchors that are turned
        crop_ids = torch.arange(2).repeat_interleave(len(theirs["truth"]))
        known = torch.ones_like(pixels[:, ::8, ::8, 0], dtype=torch.bool)
        truth = Truth(theirs["truth"].repeat(2, 1), theirs["labels"].repeat(2), crop_ids, known)
        loss = FomcObjective(network, None)(pixels, truth)
        print(f"training loss: {loss:.5f}, and mmrotate's {theirs['loss']:.5f}")
    return worst


def as_old_layout(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The names of mmrotate 0.x, whose anchors 1.x can imitate."""
    align = weights.pop("bbox_head_refine.0.feat_refine_module.deform_conv.weight")
    renamed = {f"align_conv.ac.{level}.deform_conv.weight": align for level in range(5)}
    for name, value in weights.items():
        name = name.replace("bbox_head_refine.0.retina_", "odm_head.odm_")
        name = name.replace("bbox_head_refine.0", "odm_head").replace("bbox_head_init", "fam_head")
        renamed[name] = value
    return renamed


def main() -> None:
    device.has_bfloat16 = lambda _: False
    with TemporaryDirectory() as scratch:
        worst = max(compare(layout, Path(scratch)) for layout in ("le135", "0.x"))
    if not worst <= TOLERANCE:
        sys.exit(f"They differ by {worst:.1e}.")


if __name__ == "__main__":
    main()
