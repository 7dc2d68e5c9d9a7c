import math

import numpy as np
import pytest
import torch
import torchvision
from helpers import random_boxes, shapely_iou
from torch.nn import functional

from rarebird.core.boxes import canonical
from rarebird.models import anchor_coding, device, winograd
from rarebird.models.anchor_coding import STRIDES, Truth, assign, decode, encode, square_anchors
from rarebird.models.contrastive import Contrast, ContrastiveMemory
from rarebird.models.objective import FomcObjective
from rarebird.models.resnet import ResNet
from rarebird.models.s2anet import AlignConv, RotatingFilters, S2ANet, Shape

SIDE = 128


@pytest.mark.parametrize("depth", [18, 50])
def test_the_resnet_and_its_gradients_match_torchvision(depth):
    torch.manual_seed(0)
    theirs, ours = torchvision.models.get_model(f"resnet{depth}").eval().double(), ResNet(depth)
    for name, values in theirs.state_dict().items():
        if values.ndim == 1:
            values.uniform_(*((0.5, 1) if name.endswith(("weight", "var")) else (-0.2, 0.2)))
    theirs.avgpool = theirs.fc = torch.nn.Identity()
    ours.double().load_state_dict(theirs.state_dict())
    image = torch.randn(1, 3, 32, 64, dtype=torch.double)
    outputs = theirs(image), ours(image)[-1].flatten(1)
    torch.testing.assert_close(*outputs)
    sum(each.square().sum() for each in outputs).backward()
    for name in ("layer2.0.conv1.weight", "layer3.0.bn2.weight", "layer4.0.downsample.1.bias"):
        torch.testing.assert_close(theirs.get_parameter(name).grad, ours.get_parameter(name).grad)
    assert ours.layer1[0].conv1.weight.grad is None


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 4, 4), (3, 7, 10), (2, 13, 30)])
def test_winograd_and_its_gradients_match_a_plain_convolution(monkeypatch, shape):
    for name, value in {
        "_MIN_CHANNELS": 0,
        "_MIN_CELLS_A_CHANNEL": 0,
        "_BLOCKS_AT_ONCE": 3,
    }.items():
        monkeypatch.setattr(winograd, name, value)
    torch.manual_seed(0)
    sizes = (shape[0], 3, *shape[1:]), (2, 3, 3, 3), (2,)
    inputs = [torch.randn(size, requires_grad=True) for size in sizes]
    expected = functional.conv2d(*inputs, padding=1)
    monkeypatch.setattr(functional, "conv2d", None)
    results = winograd.conv3x3(*inputs), expected
    both = [(each, *torch.autograd.grad(each, inputs, expected.detach())) for each in results]
    torch.testing.assert_close(*both, atol=2e-3, rtol=1e-4)


def test_align_conv_matches_a_deformable_convolution():
    torch.manual_seed(0)
    layer, features = AlignConv(4), torch.randn(2, 4, 5, 7)
    torch.nn.init.normal_(layer.weight)
    boxes = torch.rand(2, 5, 7, 5) * torch.tensor([7, 5, 9, 9, 6])
    offsets = torch.zeros(2, 9, 2, 5, 7)
    for image, row, column, tap in np.ndindex(2, 5, 7, 9):
        (x, y, w, h, a), i, j = boxes[image, row, column].tolist(), tap // 3 - 1, tap % 3 - 1
        x += w / 3 * j * math.cos(a) - h / 3 * i * math.sin(a)
        y += w / 3 * j * math.sin(a) + h / 3 * i * math.cos(a)
        offsets[image, tap, :, row, column] = torch.tensor([y - row - i, x - column - j])
    expected = torchvision.ops.deform_conv2d(
        features, offsets.flatten(1, 2), layer.weight, padding=1
    )
    torch.testing.assert_close(layer(features, boxes), expected, atol=1e-4, rtol=0)


def test_rotating_filters_turn_clockwise():
    layer = RotatingFilters(1, 2)
    layer.weight.data = torch.arange(18.0).view(2, 1, 3, 3)
    turned = layer.turned()[:, 0]
    assert turned[1].tolist() == [[3, 0, 1], [6, 4, 2], [7, 8, 5]]
    assert torch.equal(turned[8 + 2], layer.weight[1, 0].rot90(-1))


@pytest.mark.parametrize("upright", [False, True])
def test_deltas_decode_to_their_boxes(upright):
    rng = np.random.default_rng(0)
    anchors, boxes = random_boxes(rng, 50), random_boxes(rng, 50)
    if upright:
        anchors[:, 4] = boxes[:, 4] = 0
    anchors, boxes = torch.tensor(anchors), torch.tensor(canonical(boxes))
    decoded = decode(anchors, encode(anchors, boxes, upright), upright)
    assert min(map(shapely_iou, decoded.tolist(), boxes.tolist(), strict=True)) > 0.9999


def pyramid_anchors(crops):
    maps = [torch.empty(1, 0, SIDE // stride, SIDE // stride) for stride in STRIDES]
    levels = [
        square_anchors(*each, False).flatten(0, 1) for each in zip(maps, STRIDES, strict=True)
    ]
    return torch.cat(levels).expand(crops, -1, -1)


def truth_of(*crops):
    boxes = torch.tensor([box for crop in crops for box in crop]).float().view(-1, 5)
    crop_ids = torch.tensor([n for n, crop in enumerate(crops) for _ in crop], dtype=torch.long)
    known = torch.ones(len(crops), SIDE // 8, SIDE // 8, dtype=torch.bool)
    return Truth(boxes, torch.arange(len(boxes)) % 2, crop_ids, known)


@pytest.mark.parametrize("seed", range(3))
def test_assignment_matches_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    crops = [canonical(random_boxes(rng, count, SIDE)).tolist() for count in (3, 0, 2)]
    anchors = pyramid_anchors(3)
    anchors = decode(anchors, torch.tensor(rng.normal(0, 0.2, anchors.shape)).float(), False)
    owners, taught = {}, []
    for number, boxes in enumerate(crops):
        rows = [[shapely_iou(a, box) for box in boxes] for a in anchors[number].tolist()]
        for position, row in enumerate(rows, start=number * len(rows)):
            best_of = [n for n, iou in enumerate(row) if iou > max(r[n] for r in rows) * 0.9999]
            if claims := best_of or [n for n, iou in enumerate(row) if iou >= 0.5]:
                owners[position] = boxes[max(claims, key=row.__getitem__)]
            taught.append(position in owners or max(row, default=0) < 0.4)
    assigned = assign(anchors, truth_of(*crops))
    assert assigned.positives.tolist() == list(owners)
    np.testing.assert_allclose(assigned.boxes, list(owners.values()), rtol=1e-6)
    assert assigned.taught.tolist() == taught


def test_the_loss_is_focal_plus_smooth_l1_and_skips_unknown_ground():
    torch.manual_seed(0)
    anchors, truth = pyramid_anchors(1), truth_of([(40, 40, 36, 30, 0.2)])
    truth.known[0, 10:] = False
    assigned, logits = assign(anchors, truth), torch.randn(1, anchors.shape[1], 2)
    assert not assigned.taught[anchors[0, :, 1] >= 80].any()
    wanted = torch.zeros_like(logits[0])
    wanted[assigned.positives, 0] = 1
    focal = torchvision.ops.sigmoid_focal_loss(logits[0], wanted)[assigned.taught].sum()
    deltas = encode(anchors[0, assigned.positives], truth.boxes, False)
    errors = functional.smooth_l1_loss(0 * deltas, deltas, reduction="sum", beta=0.11)
    ours = anchor_coding.loss(anchors, logits, torch.zeros_like(anchors), assigned, False)
    torch.testing.assert_close(ours, (focal + errors) / len(deltas))


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize(
    "boxes", [[], [(9, 9, 1e6, 1e6, 0)], [(60, 60, 90, 0, 0)], [(60, 60, 40, 30, 1)] * 2]
)
def test_odd_batches_reach_every_weight_with_a_finite_gradient(monkeypatch, bfloat16, boxes):
    monkeypatch.setattr(device, "has_bfloat16", lambda _: bfloat16)
    objective = FomcObjective(S2ANet(Shape(18, 8, 2), 2, False), ContrastiveMemory(8, Contrast()))
    objective.network.backbone.requires_grad_(False)
    objective(torch.zeros(1, SIDE, SIDE, 3, dtype=torch.uint8), truth_of(boxes)).backward()
    # Processes would wait for ever for a gradient that one of them left out.
    assert all(p.grad.isfinite().all() for p in objective.parameters() if p.requires_grad)
