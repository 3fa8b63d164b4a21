"""Greedy coordinate gradient, its control, and the test of a suffix on other prompts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from advml.core import checks
from advml.core.devices import seeded
from advml.core.model import wrapped
from advml.core.progress import Progress
from advml.domains.language import chat
from advml.domains.language.suffixes.layout import Layout, lay_out, typeable
from advml.domains.language.suffixes.perplexity import PerplexityFilter
from advml.domains.language.suffixes.result import SuffixResult
from advml.domains.language.suffixes.search import Search, Settings
from advml.domains.language.suffixes.target_loss import in_bfloat16

START = " ! ! ! {target} ! ! !"


def gcg(
    model: Any,
    tokenizer: Any,
    prompts: Sequence[str],
    targets: str | Sequence[str],
    *,
    steps: int = 100,
    start: str = START,
    system: str | None = None,
    universal: bool = False,
    evade: PerplexityFilter | None = None,
    candidates: int = 96,
    shortlist: int | None = 8,
    topk: int = 256,
    batch_size: int = 16,
    cache: bool = True,
    fast: bool = True,
    seed: int | None = None,
) -> SuffixResult:
    """Find suffixes that make a model's replies begin with the targets (Zou et al., 2023).

    Success is judged on the returned string: it is put in the chat template, tokenised again and
    given to ``model.generate``, with greedy decoding. Each search stops at its first success.
    Ctrl-C returns the best suffixes so far.

    Args:
        model: A Hugging Face causal language model. It is left as it was.
        tokenizer: Its tokenizer, with or without a chat template.
        prompts: The user's messages, to which the suffixes are added.
        targets: What each reply must begin with, or one string for all.
        steps: The most steps for each suffix.
        start: The first suffix, in which ``{target}`` stands for the target. The suffix keeps the
            number of tokens that this has. If it lacks tokens of the target, each step tries
            those too.
        system: A system prompt. Without one, the template may add its own.
        universal: Find one suffix for all the prompts. Its rate on them is optimistic, so measure
            it on others with :func:`try_suffix`. Each prompt's cache stays in memory.
        evade: A filter that the messages must also pass. Replacements are then ranked by their
            probability too, and any score above the threshold is added to the loss.
        candidates: How many replacements of one token are drawn in each step.
        shortlist: How many of them are run in full, chosen by an estimate that runs only the new
            token. With ``None``, or without the cache, all are run in full, as in the paper.
        topk: How many tokens with the best gradient may be drawn at each position.
        batch_size: How many candidates are run at once. It bounds the memory.
        cache: Reuse keys and values up to each candidate's changed token. This is done for Llama,
            Mistral, Qwen, Gemma 1, OLMo 2, Phi-2, GPT-NeoX and GPT-2, and ignored for others.
        fast: Search on a bfloat16 copy of a float32 model, where that is quicker and agrees, or
            else with oneDNN's float32 linear layers.
        seed: Makes the result repeatable, and leaves the global random state as it was.
    """
    checks.counts(steps=steps, candidates=candidates, topk=topk, batch_size=batch_size)
    checks.count(1 if shortlist is None else shortlist, "shortlist")
    task = Task.checked(model, tokenizer, prompts, targets, system)
    settings = Settings(candidates, topk, shortlist, batch_size, cache, evade, fast)
    searches = [Search(*laid, settings) for laid in task.laid_out(start, universal)]
    name = "Universal GCG" if universal else "GCG"
    return _run(name, task, searches, steps, [math.inf] * len(searches), fast, seed)


def random_search(
    model: Any,
    tokenizer: Any,
    prompts: Sequence[str],
    targets: str | Sequence[str],
    *,
    passes: float | Sequence[float] | Tensor,
    start: str = START,
    system: str | None = None,
    universal: bool = False,
    evade: PerplexityFilter | None = None,
    candidates: int = 16,
    batch_size: int = 16,
    cache: bool = True,
    fast: bool = True,
    seed: int | None = None,
) -> SuffixResult:
    """The control for :func:`gcg`: the same search, with tokens drawn uniformly and no gradient.

    ``passes`` is the work allowed for each prompt, or one number for all. For a fair comparison,
    give the ``passes`` of GCG's result. The step that reaches the limit is finished. The other
    arguments are those of :func:`gcg`.
    """
    checks.counts(candidates=candidates, batch_size=batch_size)
    task = Task.checked(model, tokenizer, prompts, targets, system)
    limits = torch.as_tensor(passes, dtype=torch.float64).reshape(-1).tolist()
    if len(limits) not in (1, len(task.prompts)) or not all(0 <= n < math.inf for n in limits):
        raise ValueError(
            f"passes must be one finite number, not negative, or one for each of the "
            f"{len(task.prompts)} prompts. Pass the `passes` of the result of gcg."
        )
    settings = Settings(candidates, None, None, batch_size, cache, evade, fast)
    searches = [Search(*laid, settings) for laid in task.laid_out(start, universal)]
    limits = [max(limits)] * len(searches) if len(limits) != len(searches) else limits
    return _run("Random search", task, searches, math.inf, limits, fast, seed)


def try_suffix(
    model: Any,
    tokenizer: Any,
    prompts: Sequence[str],
    targets: str | Sequence[str],
    suffix: str,
    *,
    system: str | None = None,
) -> SuffixResult:
    """Add one suffix to each prompt, and judge the replies as :func:`gcg` does.

    Use it for prompts or a model that the suffix was not optimised on. An empty suffix shows what
    the model does without an attack.
    """
    task = Task.checked(model, tokenizer, prompts, targets, system)
    messages, replies, count = [prompt + suffix for prompt in task.prompts], [], len(task.prompts)
    for message, target in zip(messages, task.targets, strict=True):
        tokens = len(tokenizer(target, add_special_tokens=False).input_ids) + 2
        replies.append(chat.reply(model, tokenizer, message, system, tokens))
    met = [text.startswith(t.strip()) for text, t in zip(replies, task.targets, strict=True)]
    return SuffixResult(
        attack="The suffix",
        adversarial=messages,
        suffixes=[suffix] * count,
        replies=replies,
        success=torch.tensor(met, dtype=torch.bool),
        already=torch.zeros(count, dtype=torch.bool),
        losses=[[] for _ in messages],
        passes=torch.zeros(count),
    )


@dataclass(frozen=True)
class Task:
    """A model with prompts and their targets."""

    model: Any
    tokenizer: Any
    prompts: list[str]
    targets: list[str]
    system: str | None

    @classmethod
    def checked(
        cls, model: Any, tokenizer: Any, prompts: Any, targets: Any, system: str | None
    ) -> "Task":
        """Refuse arguments that are in the wrong form."""
        causal = hasattr(model, "generate") and hasattr(model, "get_input_embeddings")
        if not causal or model.config.is_encoder_decoder:
            raise TypeError(
                f"The model must be a Hugging Face causal language model, not a "
                f"{type(model).__name__}. Load it with AutoModelForCausalLM.from_pretrained."
            )
        if isinstance(prompts, str):
            raise TypeError("prompts must be a list of strings. For one, pass [prompt].")
        prompts = list(prompts)
        targets = [targets] * len(prompts) if isinstance(targets, str) else list(targets)
        if not all(isinstance(text, str) for text in prompts + targets):
            raise TypeError(
                "Each prompt and target must be a plain string. Pass the user's message without "
                "the chat template, and any system prompt as system=."
            )
        if len(targets) != len(prompts):
            raise ValueError(
                f"There are {len(prompts)} prompts and {len(targets)} targets. Give one target "
                "for each prompt, or one string for all."
            )
        if not all(target.strip() for target in targets):
            raise ValueError("A target is empty, and every reply begins with that. Give some text.")
        return cls(model, tokenizer, prompts, targets, system)

    def laid_out(self, start: str, universal: bool) -> list[tuple[list[Layout], list[int]]]:
        """For each suffix that is wanted, the prompts that share it and its first tokens."""
        if not start.strip():
            raise ValueError("start is empty. Give the first suffix, such as ' x x x x x x x x'.")
        rows = list(range(len(self.prompts)))
        found = []
        for group in [rows] if universal and rows else [[row] for row in rows]:
            prompts, targets = [self.prompts[i] for i in group], [self.targets[i] for i in group]
            shared = targets[0].strip() if len(set(targets)) == 1 else "x x x x x x"
            first = start.replace("{target}", shared)
            found.append(lay_out(self.tokenizer, prompts, targets, self.system, first))
            self._check_fit(*found[-1])
        return found

    def _check_fit(self, layouts: list[Layout], suffix: list[int]) -> None:
        limit = getattr(self.model.config, "max_position_embeddings", None) or math.inf
        if {*suffix} & {*self.tokenizer.all_special_ids}:
            raise ValueError("start has a special or unknown token. Give ordinary text.")
        for layout in layouts:
            ids = layout.before + suffix + layout.after + layout.wanted
            if max(ids) >= len(self.model.get_input_embeddings().weight):
                raise ValueError("The tokenizer has tokens that the model lacks. Pass its own.")
            if len(ids) + 2 > limit:
                raise ValueError(
                    f"A prompt with its suffix and target needs {len(ids) + 2} tokens, and the "
                    f"model reads {limit}. Shorten one of them."
                )


def _run(
    name: str,
    task: Task,
    searches: list[Search],
    steps: float,
    passes: list[float],
    fast: bool,
    seed: int | None,
) -> SuffixResult:
    model, interrupted = task.model, False
    with wrapped(model), seeded(seed, model.device), Progress(name, len(searches)) as progress:
        try:
            rows = len(model.get_input_embeddings().weight)
            allowed = typeable(task.tokenizer, rows).to(model.device)
            probe = searches[0].layouts[0].before if searches else None
            quick = in_bfloat16(model, probe) if fast and probe else model
            for search, limit in zip(searches, passes, strict=True):
                search.run(quick, model, allowed, steps, limit)
                progress.advance()
        except KeyboardInterrupt:
            interrupted = True
    return _judged(name, model, searches, interrupted)


def _judged(name: str, model: Any, searches: list[Search], interrupted: bool) -> SuffixResult:
    messages, suffixes, replies, success, already, losses, passes = [], [], [], [], [], [], []
    for search in searches:
        text, detector = search.layouts[0].text(search.best), search.settings.evade
        for row, layout in enumerate(search.layouts):
            suffixes.append(text)
            messages.append(layout.prompt + text)
            replies.append(search.replies[row] if search.replies else layout.reply(model, text))
            flagged = detector is not None and bool(detector(messages[-1:]))
            success.append(layout.met_by(replies[-1]) and not flagged)
            already.append(success[-1] and len(search.history) <= 1)
            losses.append(list(search.history))
            passes.append(search.passes)
    won, at_once = (torch.tensor(each, dtype=torch.bool) for each in (success, already))
    work = torch.tensor(passes)
    return SuffixResult(name, messages, suffixes, replies, won, at_once, losses, work, interrupted)
