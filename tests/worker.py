"""The command line in a process of its own, which dies after three steps or records its state."""

import os
import signal
import sys

import torch
from helpers import shrink_fomc

from rarebird.cli import main
from rarebird.data.crops import Crops
from rarebird.recipes.fomc import learn
from rarebird.training import loop

mode, *arguments = sys.argv[1:]
record, make_crop = {"crops": [], "proposals": 0}, Crops.__getitem__


def crop(self, number):
    record["crops"].append(number)
    return make_crop(self, number)


def train(objective, batches, *rest):
    def watched(steps):
        for step, batch in zip(steps, batches(steps), strict=True):
            if (mode, step) == ("die", 3):
                os.kill(os.getpid(), signal.SIGKILL)
            yield batch

    def count(_, inputs):
        record["proposals"] += int((inputs[2] > 0.5).sum())

    objective.memory.register_forward_pre_hook(count)
    loop.train(objective, watched, *rest)
    torch.save(record | {"state": objective.state_dict()}, f"rank-{os.environ['RANK']}.pt")


shrink_fomc()
loop.SAVE_EVERY_SECONDS, Crops.__getitem__, learn.train = 0, crop, train
main(arguments)
