"""Attacks on other kinds of output, on large recognisers, and on the remaining kinds of model.

The races follow the rules of :mod:`benchmarks.domains`. Where no peer has the attack, the other
side is a plain loop.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import torchattacks
import transformers
from torch import Tensor, nn

import advml
from advml.core.devices import seeded
from advml.data import audio
from advml.defences import smoothing
from advml.domains import embeddings, multilabel, objects, policy, regression, segmentation, speech
from benchmarks import evasion, exact_trees, plain_loops, subjects, suffixes
from benchmarks.domains import Race, efforts

EPS, STEPS, SHORTER = 2 / 255, 20, (5, 7, 10, 14, 20, 28, 40)
SOUND = -1, 1


def plain_race(
    model: Any,
    x: Tensor,
    loss: Callable[[Tensor], Tensor],
    quality: Callable[[Tensor], float],
    eps: float = EPS,
    bounds: tuple[float, float] = (0, 1),
    **options: Any,
) -> Race:
    """Our PGD under a goal, against a plain loop on a loss of the perturbed inputs."""

    def ours(steps: int) -> Tensor:
        return advml.pgd(model, x, eps=eps, steps=steps, bounds=bounds, **options).adversarial

    theirs = efforts("steps", partial(plain_loops.pgd, loss, x, eps, bounds=bounds), STEPS)
    return Race("a plain loop", theirs, efforts("steps", ours, *SHORTER), quality)


def photos(count: int, **changes: Any) -> tuple[nn.Module, Tensor]:
    return subjects.model("resnet18", **changes), subjects.inputs("mobilenet", count)[0]


def pixels() -> Race:
    """ResNet-18's logits of 21 classes at each place. Quality is the fraction of pixels changed."""
    features, x = photos(16, num_classes=0, global_pool="")
    head = [each for each in photos(1)[0].modules() if isinstance(each, nn.Linear)][-1]
    scores = nn.Conv2d(512, 21, 1)
    scores.load_state_dict({"weight": head.weight[:21, :, None, None], "bias": head.bias[:21]})
    model = nn.Sequential(features, scores, nn.Upsample(x.shape[2:], mode="bilinear")).eval()
    y, goal, eps = model(x).argmax(1), segmentation.WrongPixels(0.9), 0.5 / 255

    def theirs(steps: int) -> Tensor:
        return torchattacks.PGD(model, eps, 2.5 * eps / steps, steps)(x, y)

    def ours(steps: int) -> Tensor:
        return advml.pgd(model, x, y, eps=eps, steps=steps, goal=goal).adversarial

    return Race(
        "torchattacks",
        efforts("steps", theirs, STEPS),
        efforts("steps", ours, *SHORTER),
        lambda found: float((model(found).argmax(1) != y).float().mean()),
    )


def labels() -> Race:
    """Twenty of ResNet-18's logits, as labels. Quality is the fraction with all at their target."""
    network, x = photos(32)
    target = (torch.rand(len(x), 20) < 0.5).float()

    def model(images: Tensor) -> Tensor:
        return network(images)[:, :20]

    return plain_race(
        model,
        x,
        lambda images: F.binary_cross_entropy_with_logits(model(images), target),
        lambda found: float(((model(found) > 0) == target).all(1).float().mean()),
        goal=multilabel.WrongLabels(),
        target=target,
    )


def similarity() -> Race:
    """ResNet-18's features. Quality is the mean cosine with those of another photo."""
    model, x = photos(16, num_classes=0)
    target = model(x).detach().roll(1, 0)
    return plain_race(
        model,
        x,
        lambda images: -F.cosine_similarity(model(images), target),
        lambda found: float(F.cosine_similarity(model(found), target).mean()),
        goal=embeddings.Cosine(0.9),
        target=target,
    )


def number() -> Race:
    """One of ResNet-18's logits, as a prediction. Quality is its mean rise."""
    model, x = photos(16)
    return plain_race(
        model,
        x,
        lambda images: -model(images)[:, 0],
        lambda found: float((model(found) - model(x))[:, 0].mean()),
        goal=regression.Raise(outputs=0),
    )


def fabrication() -> Race:
    """Quality is the mean number of detections in a photo."""
    model, x = objects.detr(), subjects.inputs("resnet50_224", 2)[0]
    eps = 8 / 255

    def loss(images: Tensor) -> Tensor:
        return F.softplus(-model(images)[..., 4])

    def ours(steps: int) -> Tensor:
        return objects.tog_fabrication(model, x, eps=eps, steps=steps).adversarial

    return Race(
        "a plain loop",
        efforts("steps", partial(plain_loops.pgd, loss, x, eps, step_size=eps / 4), STEPS),
        efforts("steps", ours, *SHORTER),
        lambda found: float(objects.present(objects.detect(model(found))).sum() / len(x)),
    )


def recogniser(model: Any, loss: Callable[[Tensor], Tensor], x: Tensor, **options: Any) -> Race:
    """Quality is the fraction of the target's loss that is removed, at -30 dB."""
    eps = 10 ** (-30 / 20) * float(x.abs().max())
    return plain_race(
        model, x, loss, lambda found: float(1 - loss(found) / loss(x)), eps, SOUND, **options
    )


def wav2vec2(name: str = "facebook/wav2vec2-base-960h", sentence: str = "OPEN THE DOOR") -> Race:
    """The plain loop has the model as Hugging Face loads it."""
    model, plain = speech.wav2vec2(name), transformers.Wav2Vec2ForCTC.from_pretrained(name)
    symbols = torch.tensor([[model.alphabet.index(character) for character in sentence]])

    def loss(clips: Tensor) -> Tensor:
        return plain(F.layer_norm(clips, clips.shape[1:], eps=1e-7), labels=symbols).loss

    return recogniser(model, loss, clip(), goal=speech.Transcript(sentence, model.alphabet))


def whisper(sentence: str = "Open the door.") -> Race:
    """Both sides use our differentiable preprocessing, since Hugging Face's has no gradient."""
    model, x = speech.whisper(), clip()
    options, plain = model.options([sentence], x), copy.deepcopy(model)

    def loss(clips: Tensor) -> Tensor:
        return plain(clips, **options["extra_inputs"])[..., 0].sum()

    return recogniser(model, loss, x, **options)


def clip() -> Tensor:
    return audio.clip(next(iter(audio.CLIPS)))[None, : 2 * audio.RATE]


def cartpole(eps: float = 0.1, episodes: int = 20, env: str = "CartPole-v1") -> Race:
    """Quality is the fraction of the highest reward, 500, that is lost."""
    agent = policy.load()

    def ours(steps: int) -> Tensor:
        return policy.play(agent, env, eps=eps, episodes=episodes, steps=steps).reward

    return Race(
        "a plain loop",
        efforts("steps", partial(plain_loops.play, agent, env, eps, episodes), 5),
        efforts("steps", ours, 5, 10),
        lambda rewards: 1 - float(rewards.mean()) / 500,
    )


def smoothed(sigma: float = 0.25, eps: float = 0.5, draws: int = 8) -> Race:
    """Quality is the mean fraction of 200 new votes that are wrong. Ours takes 2 × 100 too."""
    model, (x, y) = subjects.model("cifar_noisy"), subjects.inputs("cifar_noisy", 16)

    def ours(steps: int) -> Tensor:
        settings: Any = {"sigma": sigma, "eps": eps, "draws": draws, "samples": 100}
        return smoothing.attack(model, x, y, steps=steps, **settings).adversarial

    def wrong(found: Tensor) -> float:
        with seeded(1):
            votes = [model(found + sigma * torch.randn_like(x)).argmax(1) for _ in range(200)]
        return float((torch.stack(votes) != y).float().mean())

    theirs = partial(plain_loops.smoothed_pgd, model, x, y, sigma, eps, draws)
    return Race(
        "a plain loop", efforts("steps", theirs, STEPS), efforts("steps", ours, *SHORTER), wrong
    )


RACES: dict[str, Callable[[], Race]] = {
    "segmentation, ResNet-18": pixels,
    "multi-label, ResNet-18": labels,
    "embedding, ResNet-18": similarity,
    "regression, ResNet-18": number,
    "fabrication, DETR": fabrication,
    "speech, wav2vec 2.0": wav2vec2,
    "speech, Whisper tiny": whisper,
    "policy, CartPole": cartpole,
    "smoothing.attack, ResNet-20": smoothed,
    "classical.exact, boosting": exact_trees.race,
    **evasion.RACES,
    **suffixes.RACES,
}
