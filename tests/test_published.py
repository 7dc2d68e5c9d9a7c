"""Checkpoints in each published layout, with the names that their sources give."""

import math
import pickle
import shutil

import pytest
import torch
import torchvision

import rarebird
from rarebird.models.anchor_coding import decode
from rarebird.models.published import read_published
from rarebird.models.s2anet import S2ANet

HEADS = {
    "csuhan": {
        "towers": "bbox_head.fam_reg_convs bbox_head.fam_cls_convs bbox_head.odm_reg_convs "
        "bbox_head.odm_cls_convs",
        "ends": "bbox_head.fam_reg bbox_head.fam_cls bbox_head.odm_reg bbox_head.odm_cls",
        "align": "bbox_head.align_conv",
        "rotating": "bbox_head.or_conv",
    },
    "0.x": {
        "towers": "fam_head.reg_convs fam_head.cls_convs odm_head.reg_convs odm_head.cls_convs",
        "ends": "fam_head.retina_reg fam_head.retina_cls odm_head.odm_reg odm_head.odm_cls",
        "align": " ".join(f"align_conv.ac.{level}" for level in range(5)),
        "rotating": "odm_head.or_conv",
    },
    "1.x": {
        "towers": "bbox_head_init.reg_convs bbox_head_init.cls_convs bbox_head_refine.0.reg_convs "
        "bbox_head_refine.0.cls_convs",
        "ends": "bbox_head_init.retina_reg bbox_head_init.retina_cls bbox_head_refine.0.retina_reg "
        "bbox_head_refine.0.retina_cls",
        "align": "bbox_head_refine.0.feat_refine_module",
        "rotating": "bbox_head_refine.0.or_conv",
    },
}


def checkpoint(layout):
    """A ResNet-18 with 16 channels and two classes. Each weight has values of its own."""
    torch.manual_seed(0)
    backbone, names = torchvision.models.resnet18().state_dict(), HEADS[layout]
    weights = {f"backbone.{k}": v for k, v in backbone.items() if not k.startswith("fc.")}

    def add(name, *shape, biases=None):
        weights[f"{name}.weight"] = 0.02 * torch.randn(shape)
        if biases != 0:
            weights[f"{name}.bias"] = 0.1 * torch.randn(biases or shape[0])

    for level, channels in enumerate((128, 256, 512)):
        add(f"neck.lateral_convs.{level}.conv", 16, channels, 1, 1)
    for level, channels in enumerate((16, 16, 16, 512, 16)):
        add(f"neck.fpn_convs.{level}.conv", 16, channels, 3, 3)
    for tower, inputs in zip(names["towers"].split(), (16, 16, 16, 2), strict=True):
        add(f"{tower}.0.conv", 16, inputs, 3, 3)
        add(f"{tower}.1.conv", 16, 16, 3, 3)
    for end, outputs in zip(names["ends"].split(), (5, 2, 5, 2), strict=True):
        add(end, outputs, 16, *[1 if end.startswith("bbox_head.fam") else 3] * 2)
    for align in names["align"].split():
        add(f"{align}.deform_conv", 16, 16, 3, 3, biases=0)
    add(names["rotating"], 2, 16, 1, 3, 3, biases=16)
    about = {"CLASSES": ("plane", "block")}
    meta = {"dataset_meta": {"classes": about["CLASSES"]}} if layout == "1.x" else about
    return {"meta": meta, "state_dict": weights}


@pytest.mark.parametrize(
    ("layout", "centre", "angle"), [("csuhan", 3.5, 0), ("0.x", 0, 0), ("1.x", 0, math.pi / 2)]
)
def test_each_layout_keeps_its_weights_and_its_anchors(tmp_path, layout, centre, angle):
    stored, ends = checkpoint(layout), HEADS[layout]["ends"].split()
    theirs = stored["state_dict"]
    theirs[f"{ends[0]}.weight"].zero_()
    torch.save(stored, tmp_path / "a.pth", _use_new_zipfile_serialization=layout != "csuhan")
    shape, weights, classes = read_published(tmp_path / "a.pth")
    assert classes == ("plane", "block")
    assert torch.equal(weights["head.classify.weight"], theirs[f"{ends[3]}.weight"])
    last_align = f"{HEADS[layout]['align'].split()[-1]}.deform_conv.weight"
    assert torch.equal(weights[f"head.align.{shape.aligns - 1}.weight"], theirs[last_align])

    network = S2ANet(shape, 2, upright=False)
    network.load_state_dict(weights)
    refined = network(torch.zeros(1, 64, 64, 3, dtype=torch.uint8)).refined[0, 1]
    anchor = torch.tensor([8 + centre, centre, 32, 32, angle])
    expected = decode(anchor, theirs[f"{ends[0]}.bias"], upright=False)
    torch.testing.assert_close(refined, expected, atol=0.05, rtol=0)


class WritesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return shutil.copyfile, (__file__, str(self.path))


def test_code_in_a_checkpoint_is_not_run(tmp_path):
    stored = checkpoint("1.x") | {"message_hub": WritesAFile(tmp_path / "ran")}
    torch.save(stored, tmp_path / "new.pth")
    torch.save(stored, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    assert read_published(tmp_path / "new.pth")[2] == ("plane", "block")
    assert read_published(tmp_path / "old.pth")[2] == ("plane", "block")
    (tmp_path / "bare.pth").write_bytes(pickle.dumps(stored["message_hub"]))
    with pytest.raises(rarebird.RarebirdError, match="checkpoint"):
        read_published(tmp_path / "bare.pth")
    assert not (tmp_path / "ran").exists()


def test_an_old_checkpoint_cannot_alter_torch(tmp_path):
    function = pickle.GLOBAL + b"torch._utils\n_rebuild_tensor_v2\n"
    state = pickle.dumps({"dump_patches": True}, protocol=2)[2:-1]
    (tmp_path / "a.pth").write_bytes(b"\x80\x02" + function + state + pickle.BUILD + pickle.STOP)
    with pytest.raises(rarebird.RarebirdError, match="checkpoint"):
        read_published(tmp_path / "a.pth")
    assert not hasattr(torch._utils._rebuild_tensor_v2, "dump_patches")


def test_learning_from_a_checkpoint(site, small_crops, tmp_path, caplog):
    stored = checkpoint("csuhan")
    torch.save(stored, tmp_path / "a.pth")
    options = rarebird.FomcOptions(steps=1, class_layer="conv", freeze="all-but-last")
    model = rarebird.learn(site / "scene.txt", base=tmp_path / "a.pth", complete=True, fomc=options)
    assert (model.card.recipe, model.classes) == ("fomc", ("block",))
    assert "will not find plane" in caplog.text
    ours = torch.tensor(model.stored.weights["network.head.classify.weight"])
    theirs = stored["state_dict"]["bbox_head.odm_cls.weight"]
    torch.testing.assert_close(ours, theirs[1:], atol=0.011, rtol=0)


def test_a_checkpoint_that_lacks_a_part_is_refused(tmp_path):
    stored = checkpoint("0.x")
    del stored["state_dict"]["odm_head.reg_convs.1.conv.bias"]
    torch.save(stored, tmp_path / "a.pth")
    with pytest.raises(rarebird.RarebirdError, match="not a whole S2A-Net"):
        read_published(tmp_path / "a.pth")
