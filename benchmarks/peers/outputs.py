"""Save the peer's random weights as a checkpoint, and what it computes from a random image.

Arguments: a folder, and the anchors' `angle_version` (`le135` as in 1.x, or `0.x` for none).
"""

import sys
from pathlib import Path

import torch
from mmdet.structures import DetDataSample
from mmengine import MessageHub
from mmengine.structures import InstanceData
from mmrotate.structures import RotatedBoxes
from s2anet import build
from torch import nn

folder, layout = Path(sys.argv[1]), sys.argv[2]
torch.manual_seed(0)
model = build()
first, second = model.bbox_head_init, model.bbox_head_refine[0]
if layout == "0.x":
    first.prior_generator.angle_version = None

pixels = torch.randint(0, 256, (2, 3, 320, 448), dtype=torch.uint8)
image = model.data_preprocessor({"inputs": list(pixels.flip(1))})["inputs"]  # it takes BGR


def standardise(layer: nn.Module, inputs: tuple[torch.Tensor]) -> None:
    """Fresh weights give outputs near zero, which any network would match."""
    if not hasattr(layer, "standardised"):
        layer.standardised = True
        spread = 0.25 if layer.out_channels == 5 else 1
        layer.weight.data *= spread / layer._conv_forward(inputs[0], layer.weight, None).std()
        if layer.bias is not None:
            layer.bias.data += 0.1 * torch.randn_like(layer.bias)


for layer in model.modules():
    if isinstance(layer, nn.BatchNorm2d):
        for values in (layer.weight.data, layer.running_var):
            values.uniform_(0.5, 1)
        for values in (layer.bias.data, layer.running_mean):
            values.normal_(0, 0.1)
    elif type(layer).__name__ == "Conv2d":
        layer.register_forward_pre_hook(standardise)


def flat(maps: list[torch.Tensor]) -> torch.Tensor:
    return torch.cat([level.flatten(2).mT for level in maps], dim=1)


truth = torch.tensor([[100.0, 90, 80, 30, 0.4], [300, 200, 150, 120, 2.0], [200, 60, 14, 9, -0.5]])
labels = torch.tensor([2, 7, 7])
samples = [
    DetDataSample(
        metainfo={"img_shape": (320, 448), "pad_shape": (320, 448)},
        gt_instances=InstanceData(bboxes=RotatedBoxes(truth), labels=labels),
    )
    for _ in pixels
]
with torch.no_grad():
    pyramid = model.extract_feat(image)
    rough_logits, rough_deltas = first(pyramid)
    rois = first.filter_bboxes(rough_logits, rough_deltas)
    logits, deltas = second(second.feature_refine(pyramid, rois))
    refined = torch.stack([torch.cat(levels) for levels in rois])
    boxes = second.bbox_coder.decode(refined.flatten(0, 1), flat(deltas).flatten(0, 1))
    outputs = {
        "pixels": pixels.movedim(1, -1).contiguous(),
        "truth": truth,
        "labels": labels,
        "pyramid": flat(pyramid),
        "rough_logits": flat(rough_logits),
        "refined": refined,
        "logits": flat(logits),
        "deltas": flat(deltas),
        "boxes": boxes.tensor.view_as(refined),
        "loss": model.parse_losses(model.loss(image, samples))[0],
    }
torch.save(outputs, folder / "outputs.pt")
torch.save(model.state_dict(), folder / "weights.pt")
loggers = MessageHub("loggers")  # a checkpoint from training holds these objects too
loggers.update_scalar("loss", 1.0)
torch.save(
    {"state_dict": model.state_dict(), "message_hub": loggers.state_dict()},
    folder / "checkpoint.pth",
)
