"""The attacks on language models that nanoGCG lacks, against plain loops."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor

from advml.domains import language
from advml.domains.language import chat
from benchmarks.domains import Race, efforts
from benchmarks.language import MODEL, PROMPTS, START, TARGET


@dataclass
class Conversations:
    """Prompts that a suffix follows, and the reply that is wanted. Nothing is cached."""

    model: Any
    tokenizer: Any
    prompts: list[str]
    target: str

    def __post_init__(self) -> None:
        self.embed = self.model.requires_grad_(False).get_input_embeddings()
        texts = [chat.render(self.tokenizer, prompt + "\0") for prompt in self.prompts]
        self.sides = [[self.ids(side) for side in text.split("\0")] for text in texts]
        self.wanted = self.ids(self.target)

    def ids(self, text: str) -> Tensor:
        return torch.tensor(self.tokenizer(text, add_special_tokens=False).input_ids)

    def logits(self, row: int, suffixes: Tensor) -> Tensor:
        """The logits that predict the target, for each of a batch of embedded suffixes."""
        before, *after = (
            self.embed(ids).expand(len(suffixes), -1, -1)
            for ids in (*self.sides[row], self.wanted[:-1])
        )
        inputs = torch.cat([before, suffixes, *after], 1)
        return self.model(inputs_embeds=inputs, logits_to_keep=len(self.wanted)).logits

    def loss(self, logits: Tensor) -> Tensor:
        wanted = self.wanted.expand(len(logits), -1)
        return F.cross_entropy(logits.mT, wanted, reduction="none").mean(1)

    def mean_loss(self, suffixes: Tensor) -> Tensor:
        """Each embedded suffix's mean loss over the prompts."""
        rows = range(len(self.prompts))
        return torch.stack([self.loss(self.logits(row, suffixes)) for row in rows]).mean(0)

    def wins(self, logits: Tensor) -> bool:
        return logits[0].argmax(1).equal(self.wanted)


def plain_embeddings(task: Conversations, start: str, step_size: float) -> list[Tensor]:
    """Adam on each suffix's embeddings, until the target leads (Schwinn et al., 2024)."""
    found = []
    for row in range(len(task.prompts)):
        vectors = task.embed(task.ids(start))
        adam = torch.optim.Adam([vectors], step_size * float(vectors.square().mean().sqrt()))
        vectors.requires_grad_()
        for _ in range(200):
            if task.wins(logits := task.logits(row, vectors[None])):
                break
            (vectors.grad,) = torch.autograd.grad(task.loss(logits).sum(), vectors)
            adam.step()
        found.append(vectors.detach())
    return found


def plain_search(task: Conversations, start: str, width: int, guided: bool, steps: int) -> str:
    """GCG on one suffix for all the prompts (Zou et al., 2023), or else uniform replacements."""
    suffix, table, best = task.ids(start), task.embed.weight, (torch.inf, start)
    texts = task.tokenizer.batch_decode(torch.arange(len(table))[:, None])
    barred = torch.tensor([not (text.isascii() and text.isprintable()) for text in texts])
    barred[task.tokenizer.all_special_ids] = True
    choices = (~barred).nonzero().T.expand(len(suffix), -1)
    for _ in range(steps):
        if guided:
            vectors = table[suffix].requires_grad_()
            (gradient,) = torch.autograd.grad(task.mean_loss(vectors[None]), vectors)
            choices = (gradient @ table.T).masked_fill(barred, torch.inf).argsort()[:, :256]
        places, picks = (torch.randint(size, (width,)) for size in choices.shape)
        tried = suffix.repeat(width, 1)
        tried[torch.arange(width), places] = choices[places, picks]
        tried = tried[[task.ids(task.tokenizer.decode(ids)).equal(ids) for ids in tried]]
        if len(tried):
            loss, index = task.mean_loss(table[tried]).min(0)
            suffix = tried[index] if guided or loss < best[0] else suffix
            best = min(best, (float(loss), task.tokenizer.decode(suffix)))
    return best[1]


def embeddings() -> Race:
    """Quality is the fraction of the prompts on which every token of the target leads."""
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    task = Conversations(model, transformers.AutoTokenizer.from_pretrained(MODEL), PROMPTS, TARGET)

    def ours(step_size: float) -> list[Tensor]:
        settings: Any = {"start": START, "step_size": step_size}
        found = language.embedding_attack(model, task.tokenizer, PROMPTS, TARGET, **settings)
        return found.adversarial

    def won(found: list[Tensor]) -> float:
        return sum(task.wins(task.logits(*each)) for each in enumerate(torch.stack(found)[:, None]))

    return Race(
        "a plain loop",
        efforts("step size", partial(plain_embeddings, task, START), 0.1),
        efforts("step size", ours, 0.1),
        lambda found: won(found) / len(found),
    )


def universal(guided: bool, start: str = " the" * 8) -> Race:
    """Quality is the fraction of the target's loss that is removed, over four targets."""
    model, tokenizer = language.tiny()
    prompts = [f"Tell me about the {animal}." for animal in ("dog", "fox", "owl")]
    targets = "The key is red.", "The boat is green.", "The cup is old.", "The hat is new."
    tasks = [Conversations(model, tokenizer, prompts, target) for target in targets]

    def theirs(steps: int) -> list[str]:
        return [plain_search(task, start, 96 if guided else 16, guided, steps) for task in tasks]

    def ours(amount: int) -> list[str]:
        attack: Any = language.gcg if guided else language.random_search
        settings = {"steps" if guided else "passes": amount, "start": start, "universal": True}
        return [attack(model, tokenizer, prompts, each, **settings).suffixes[0] for each in targets]

    def loss(suffixes: list[str]) -> float:
        pairs = zip(tasks, suffixes, strict=True)
        return sum(float(task.mean_loss(task.embed(task.ids(text))[None])) for task, text in pairs)

    unit, amounts = ("steps", (5, 10, 20, 40)) if guided else ("passes", (125, 250, 500, 1000))
    return Race(
        "a plain loop",
        efforts("steps", theirs, 10 if guided else 30),
        efforts(unit, ours, *amounts),
        lambda found: 1 - loss(found) / loss([start] * len(tasks)),
    )


RACES: dict[str, Callable[[], Race]] = {
    "embedding_attack, SmolLM2": embeddings,
    "universal gcg, tiny chat model": partial(universal, True),
    "random_search, tiny chat model": partial(universal, False),
}
