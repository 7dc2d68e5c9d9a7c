"""mmrotate's S2A-Net R50, as its DOTA configuration builds it, on random weights."""

import warnings
from pathlib import Path

import mmrotate
from mmengine import Config
from mmengine.registry import init_default_scope
from mmrotate.registry import MODELS
from torch import nn

CONFIG = Path(mmrotate.__file__).parent / ".mim/configs/s2anet/s2anet-le135_r50_fpn_1x_dota.py"


def build() -> nn.Module:
    warnings.simplefilter("ignore")
    init_default_scope("mmrotate")
    config = Config.fromfile(CONFIG)
    config.model.backbone.init_cfg = None  # no download
    model = MODELS.build(config.model)
    model.init_weights()
    model.cfg = config
    return model.eval()
