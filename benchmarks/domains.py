"""The attacks on detectors, speech and text, against ART, TextAttack or a plain loop.

Each race has a quality, higher for a better attack, that is judged outside both libraries. Our
effort rises until it matches the peer's best run, which is then compared with that of ours.
"""

import copy
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advml.core.devices import seeded
from advml.data.coco import coco
from advml.data.sst2 import sst2
from advml.domains import objects, speech, text
from advml.domains.text.distil import TEACHER
from benchmarks import domain_peers as peers
from benchmarks import plain_loops
from benchmarks.measure import one_thread

EPS, SIDE = 8 / 255, 24
REPEAT = 2
"""A run is repeated until it has taken this many seconds in all, and its least time is kept."""

Runs = dict[str, Callable[[], Any]]


@dataclass
class Race:
    """Runs of a peer and of ours, by rising effort, and the quality of what a run returns."""

    peer: str
    theirs: Runs
    ours: Runs
    quality: Callable[[Any], float]


def efforts(unit: str, attack: Callable[[Any], Any], *amounts: Any) -> Runs:
    return {f"{amount} {unit}": partial(attack, amount) for amount in amounts}


def vanishing(model: nn.Module, x: Tensor, most: int) -> Race:
    """Quality is the fraction of the detections that are gone."""

    def count(images: Tensor) -> int:
        return int(objects.present(objects.detect(model(images))).sum())

    def ours(steps: int) -> Tensor:
        return objects.tog_vanishing(model, x, steps=steps, early_stop=True, seed=0).adversarial

    def loss(images: Tensor) -> Tensor:
        return F.softplus(model(images)[..., 4])

    plain = partial(plain_loops.pgd, loss, x, EPS, step_size=EPS / 4)  # the authors' step size
    theirs = efforts("steps", plain, most // 4, most)
    mine = efforts("steps", ours, most // 4, most // 2, most)
    return Race("a plain loop", theirs, mine, lambda images: 1 - count(images) / count(x))


def mislabelling() -> Race:
    """Quality is the fraction of the objects that are detected with their runner-up class."""
    model, x = objects.digit_detector(), objects.scenes(64, seed=3)[0]
    outputs = model(x).detach()
    wanted = objects.relabel(outputs, objects.detect(outputs))

    def loss(images: Tensor) -> Tensor:
        return objects.detection_loss(model(images), wanted)

    def ours(steps: int) -> Tensor:
        return objects.tog_mislabelling(model, x, steps=steps, early_stop=True, seed=0).adversarial

    return Race(
        "a plain loop",
        efforts("steps", partial(plain_loops.pgd, loss, x, EPS, step_size=EPS / 4), 10, 40),
        efforts("steps", ours, 5, 10, 20, 40),
        lambda images: float(objects.found(objects.detect(model(images)), wanted).float().mean()),
    )


def hiding(area: float = 0.3, steps: int = 25) -> Race:
    """Quality is the fraction of the objects in other scenes that have no box of their class."""
    model, fit = objects.digit_detector(), objects.scenes(64, seed=3)
    x, y = objects.scenes(200, seed=4)

    def hidden(image: Tensor) -> float:
        with seeded(1):
            patched = objects.worn_by(y, x)(x, image, torch.ones_like(image[:1]), area)
        return 1 - float(objects.found(objects.detect(model(patched)), y, 0.25).float().mean())

    def ours(steps: int) -> Tensor:
        return objects.hiding_patch(model, *fit, area=area, steps=steps, batch_size=8, seed=0).image

    placement, side = objects.worn_by(fit[1], fit[0]), ours(1).shape[-1]
    plain = partial(plain_loops.hiding_patch, model, *fit, placement, area, side, steps)
    theirs = efforts(f"learning rate, {steps} steps", plain, 0.03, 0.1)  # the authors' is 0.03
    return Race("a plain loop", theirs, efforts("steps", ours, 12, 25, 35, 50, 70, 100), hidden)


@cache
def faster_rcnn() -> tuple[nn.Module, Tensor, list[dict]]:
    """A small detector of torchvision, with scenes and their objects."""
    return objects.train_faster_rcnn(), *objects.scenes_as_dicts(32, seed=2)


def missed_objects() -> Race:
    """Quality is one less the recall of the detector's own output."""
    model, x, y = faster_rcnn()
    truth, judge = objects.from_dicts(y, x), objects.from_torchvision(copy.deepcopy(model))

    def missed(images: Tensor) -> float:
        return 1 - float(objects.found(objects.detect(judge(images)), truth).float().mean())

    def ours(steps: int) -> Tensor:
        return objects.tog_vanishing(model, x, steps=steps, early_stop=True, seed=0).adversarial

    theirs = efforts("steps", partial(peers.art_pgd, copy.deepcopy(model), x, y, EPS), 5, 20)
    return Race("ART", theirs, efforts("steps", ours, 3, 5, 10, 20), missed)


def dpatch() -> Race:
    """Quality is one less the mAP of the detector's own output, on other scenes."""
    (model, x, y), fit = faster_rcnn(), objects.scenes_as_dicts(16, seed=1)
    truth, judge = objects.from_dicts(y, x), objects.from_torchvision(copy.deepcopy(model))

    def lost(image: Tensor) -> float:
        patched = x.clone()
        patched[..., :SIDE, :SIDE] = image
        return 1 - objects.mean_average_precision(judge(patched), truth)

    def ours(steps: int) -> Tensor:
        return objects.dpatch(model, *fit, area=1 / 16, steps=steps, batch_size=4, seed=0).image

    theirs = efforts("steps", partial(peers.art_dpatch, copy.deepcopy(model), *fit, SIDE), 15, 60)
    return Race("ART", theirs, efforts("steps", ours, 15, 30, 60, 120), lost)


def transcripts(
    model: Any, plain: Callable[[Tensor], Tensor], x: Tensor, wanted: list[str], *steps: int
) -> Race:
    """Quality is the mean of minus the distortion in dB, with 0 for a failure."""

    def loss(clips: Tensor) -> Tensor:
        log_p = plain(clips).log_softmax(2).transpose(0, 1)
        symbols = torch.tensor([[model.alphabet.index(c) for c in each] for each in wanted])
        lengths = [len(log_p)] * len(x), [len(each) for each in wanted]
        return F.ctc_loss(log_p, symbols, *lengths, reduction="sum")  # type: ignore[arg-type]

    @torch.no_grad()
    def write(clips: Tensor) -> list[str]:
        return speech.decode(plain(clips), model.alphabet)

    def quality(clips: Tensor) -> float:
        right = torch.tensor([a == b for a, b in zip(write(clips), wanted, strict=True)])
        return float(-speech.decibels(clips - x, x).where(right, 0).mean())

    def ours(steps: int) -> Tensor:
        result = speech.force_transcript(model, x, wanted, steps=steps, start=-25, tries=1, seed=0)
        return torch.stack(result.adversarial)

    art = partial(peers.art_speech, loss, write, x, wanted, steps[-1])
    sizes = (0.05,) if len(x) == 1 else (0.015, 0.05, 0.15)  # its default is 0.05
    theirs = efforts(f"of the bound, {steps[-1]} steps", art, *sizes)
    return Race("ART", theirs, efforts("steps", ours, *steps), quality)


def keypad_race() -> Race:
    numbers = [str(7**power)[-5:] for power in range(10, 42)]
    x = torch.stack([speech.dial(number, seed) for seed, number in enumerate(numbers[:16])])
    return transcripts(model := speech.keypad(), model, x, numbers[16:], 25, 50, 100, 200, 400)


def typos(model: text.Classifier, n: int, attacked: Any = None) -> Race:
    """Quality is the fraction of the correctly classified sentences that are flipped."""
    sentences, y = sst2("test")
    sentences, y = sentences[:n], y[:n]
    right = model(sentences).argmax(1) == y
    sentences, y = [s for s, kept in zip(sentences, right, strict=True) if kept], y[right]

    def ours(queries: int) -> list[str]:
        return text.hotflip(attacked or model, sentences, y, queries=queries).adversarial

    return Race(
        "TextAttack",
        efforts("typos a word", partial(peers.deep_word_bug, model, sentences, y), 4, 16),
        efforts("queries", ours, 24, 48, 100, 400),
        lambda texts: float((model(texts).argmax(1) != y).float().mean()),
    )


RACES: dict[str, Callable[[], Race]] = {
    "vanishing, digits": lambda: vanishing(objects.digit_detector(), objects.scenes(64)[0], 40),
    "vanishing, DETR": lambda: vanishing(objects.detr(), coco(2, 224)[0], 20),
    "mislabelling, digits": mislabelling,
    "hiding patch, digits": hiding,
    "missed objects, Faster R-CNN": missed_objects,
    "DPatch, Faster R-CNN": dpatch,
    "speech, keypad": keypad_race,
    "typos, LSTM": lambda: typos(text.lstm(), 100),
    "typos, LSTM as a function": lambda: typos(lstm := text.lstm(), 100, lambda t: lstm(t)),
    "typos, DistilBERT": lambda: typos(text.pretrained(TEACHER), 12),
}


def compare(name: str, race: Race) -> dict[str, Any]:
    """The peer's best run, the quickest of any that tie, and our first that is as good."""

    def timed(library: str, effort: str, attack: Callable[[], Any]) -> dict[str, Any]:
        times: list[float] = []
        while sum(times) < REPEAT:
            with seeded(0):
                started, found = time.process_time(), attack()
                times.append(time.process_time() - started)
        with torch.no_grad():
            seconds, quality = min(times), race.quality(found)
        print(f"  {name:32}{library:24}{effort:32}{seconds:8.3f} s  {quality:.3f}", flush=True)
        return {"library": library, "effort": effort, "seconds": seconds, "quality": quality}

    runs = [timed(race.peer, *each) for each in race.theirs.items()]
    peer = max(runs, key=lambda run: (run["quality"], -run["seconds"]))
    for each in race.ours.items():
        runs.append(timed("advml", *each))
        if runs[-1]["quality"] >= peer["quality"] > 0:  # two failures are not a tie
            break
    return {"runs": runs, "ours": runs[-1], "peer": peer}


def run_race(name: str, make: Callable[[], Race]) -> dict[str, Any]:
    """Set up a race from a fixed seed, and run it on one thread."""
    logging.getLogger("art").setLevel(logging.CRITICAL + 1)
    with seeded(0):
        race = make()
    with one_thread():
        for side in race.theirs, race.ours:  # the first call imports and compiles kernels
            next(iter(side.values()))()
        return compare(name, race)
