"""`synth chips`, `learn`, `generate` and `score`."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from rarebird.api.labels import label_set
from rarebird.api.learning import Effort, check_learning
from rarebird.classifier.options import ClassifierOptions, Network
from rarebird.core.address import AnyPath
from rarebird.core.errors import RarebirdError, require_within
from rarebird.core.extras import require_extra
from rarebird.core.lists import listed_numbers
from rarebird.core.reading import Reading, Values
from rarebird.synthesis.options import FillOptions, SynthOptions

if TYPE_CHECKING:
    from rarebird.data.chips import ChipSet
    from rarebird.io.chips import ChipFiles
    from rarebird.io.generator_folder import GeneratorCard
    from rarebird.synthesis.captions import Captioned
    from rarebird.synthesis.fusrs import Merged
    from rarebird.synthesis.score import Score


def chips(
    labels: AnyPath,
    output: AnyPath,
    *,
    images: AnyPath | None = None,
    layer: str | None = None,
    class_field: str | None = None,
    bands: str | Sequence[str | int] | None = None,
    values: Values | None = None,
    classes: str | Sequence[str] | None = None,
    size: int | None = None,
    fit: bool = False,
    caption: str | None = None,
) -> dict[str, int]:
    """Cut a chip round each box of labels or detections. Returns how many each class got.

    Args:
        output: A new folder. It gets a folder for each class, and the captions.
        size: A chip's side in pixels. By default, enough for all but the longest objects.
        fit: Resize each chip so that its object fills it. Sizes then no longer tell classes apart.
        caption: A template, such as `a {Ship_size} {class} from above`.

    The other arguments are those of `rarebird.learn`.
    """
    from rarebird.io.output import check_empty, staging
    from rarebird.synthesis.cutting import check_side, cut_chips, usable, write_chips

    check_side(size)
    check_empty(Path(output))
    asked, boxed = (
        Reading.asked(bands, values),
        label_set(labels, images, layer, class_field).labels,
    )
    pieces = cut_chips(usable(boxed, classes), asked, size, fit, caption)
    with staging(Path(output)) as scratch:
        return write_chips(pieces, scratch)


def fusrs(
    fusar: AnyPath, srsdd: AnyPath, output: AnyPath, *, size: int | None = None, seed: int = 0
) -> Merged:
    """Merge the folders of FUSAR-Ship and SRSDD into `train` and `test`, as the paper's FUSRS."""
    from rarebird.io.output import check_empty, staging
    from rarebird.synthesis.cutting import check_side
    from rarebird.synthesis.fusrs import build_fusrs

    check_side(size)
    check_learning(None, "normal", seed)
    check_empty(Path(output))
    with staging(Path(output)) as scratch:
        return build_fusrs(Path(fusar), Path(srsdd), scratch, size, seed)


def learn(
    chips: AnyPath,
    output: AnyPath,
    options: SynthOptions | None = None,
    *,
    bands: str | Sequence[str | int] | None = None,
    values: Values | None = None,
    seed: int = 0,
    device: str | None = None,
) -> GeneratorCard:
    """Adapt a diffusion model to radar chips, which have a folder for each class.

    Stages that `output` already holds are kept, and a stopped one resumes.
    """
    from rarebird.io.chips import check_outside
    from rarebird.io.generator_folder import check_generator_output, write_card

    require_extra("synth", "synth learn")
    check_learning(None, "normal", seed)
    check_outside(output, chips)
    check_generator_output(Path(output))
    options = options or SynthOptions()
    real, optical = _real(chips, Reading.asked(bands, values)), _optical(options)

    from rarebird.synthesis.learn import learn_generator

    card = learn_generator(real, optical, options, seed, device, Path(output))
    write_card(Path(output), card)
    return card


def generate(
    generator: AnyPath,
    chips: AnyPath,
    output: AnyPath,
    options: FillOptions | None = None,
    *,
    base: str | None = None,
    seed: int = 0,
    device: str | None = None,
) -> dict[str, int]:
    """Make chips of the rare classes. `chips` are those that the generator learned from.

    `base` is where its base model is now, if that has moved.
    """
    from rarebird.data.chips import reread_chips
    from rarebird.io.chips import check_outside, chips_digest, find_chips
    from rarebird.io.generator_folder import read_card
    from rarebird.synthesis.generate import fill

    require_extra("synth", "synth generate")
    check_learning(None, "normal", seed)
    check_outside(output, chips)
    card, files = read_card(Path(generator)), find_chips(Path(chips))
    if chips_digest(files) != card.chips_sha256:
        raise RarebirdError(
            f"{chips} does not hold exactly the chips that {generator} learned from. Only those "
            "may guide it, so that no test chip does. Give those, or learn again."
        )
    real, options = reread_chips(files, card.framing.reading), options or FillOptions()
    card = card.model_copy(update={"base": base}) if base else card
    return fill(card, Path(generator), real, options, seed, device, Path(output))


def score(
    chips: AnyPath,
    synthetic: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    test: AnyPath | None = None,
    repeats: int = 3,
    size: int | None = None,
    network: Network = "small",
    effort: Effort = "normal",
    bands: str | Sequence[str | int] | None = None,
    values: Values | None = None,
    compare: bool = False,
    ranks: str | Sequence[int] | None = None,
    learning: SynthOptions | None = None,
    filling: FillOptions | None = None,
    device: str | None = None,
) -> Score:
    """Measure folders of synthetic chips, and with `test`, whether they help a classifier.

    Args:
        chips: The real training chips.
        synthetic: Folders that `generate` wrote.
        output: The folder for the scores, the sheets and the classifiers. Finished work is kept.
        test: Real chips that nothing learned from.
        repeats: How many seeds each way of learning is tried with.
        size: As in `classify.learn`.
        compare: Also make and score a set by each of the three methods.
        ranks: Likewise, by each of these ranks, as a list or with commas between.
        learning: How those generators are learned.
        filling: Which chips they make.
    """
    from rarebird.io.chips import check_outside, find_chips

    require_extra("synth", "synth score")
    from rarebird.synthesis.compare import make_sets, variants
    from rarebird.synthesis.generate import chips_wanted
    from rarebird.synthesis.score import check_apart, check_score_output, score_sets

    require_within("--repeats", repeats, 2, 100)
    check_learning(None, effort, 0)
    options, home = ClassifierOptions(network, size, effort=effort), Path(output)
    learning, filling = learning or SynthOptions(), filling or FillOptions()
    wanted = variants(learning, compare, listed_numbers("--ranks", ranks) or ())
    sets = _named_sets(synthetic)
    if not wanted and (not sets or (learning, filling) != (SynthOptions(), FillOptions())):
        raise RarebirdError("Give folders of synthetic chips alone, or add --compare or --ranks.")
    for folder in filter(None, (chips, test)):
        check_outside(output, folder)
    check_score_output(home)
    real, tested = (
        _real(chips, Reading.asked(bands, values)),
        find_chips(Path(test)) if test else {},
    )
    optical, filled = _optical(learning), {name for files in sets.values() for name in files}
    filled.update(chips_wanted(real.counts, filling) if wanted else ())
    check_apart(real, list(sets.values()), optical.chips.files if optical else {}, tested, filled)
    made = make_sets(real, optical, wanted, filling, device, home) if wanted else {}
    given = {f"{name} (given)" if name in made else name: files for name, files in sets.items()}
    return score_sets(real, given | made, tested, options, repeats, device, home)


def _real(folder: AnyPath, asked: Reading) -> ChipSet:
    from rarebird.data.chips import check_learnable, read_chips
    from rarebird.io.chips import find_chips

    check_learnable(files := find_chips(Path(folder)))
    return read_chips(files, asked)


def _optical(options: SynthOptions) -> Captioned | None:
    from rarebird.synthesis.captions import read_captioned

    return read_captioned(Path(options.optical)) if options.optical else None


def _named_sets(folders: AnyPath | Sequence[AnyPath]) -> dict[str, ChipFiles]:
    """Under their folders' names; or their whole paths, where those would be confused."""
    from rarebird.io.chips import find_chips
    from rarebird.synthesis.score import LONG_TAIL, PLAIN

    paths = [
        Path(f).absolute() for f in ([folders] if isinstance(folders, str | PathLike) else folders)
    ]
    names = [PLAIN, LONG_TAIL, *(path.name for path in paths)]
    return {
        path.name if names.count(path.name) == 1 else str(path): find_chips(
            path, may_be_synthetic=True
        )
        for path in paths
    }
