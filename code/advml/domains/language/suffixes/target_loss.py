"""The cross-entropy of the target as a function of the suffix, with as little work as possible."""

import copy
import inspect
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advml.core.devices import has_bfloat16
from advml.domains.language.suffixes.layout import Layout
from advml.domains.linear_layers import quick_linear_layers

PACKABLE = {"gemma", "gpt2", "gpt_neox", "llama", "mistral", "olmo2", "phi", "qwen2", "qwen3"}
"""Architectures that obey any attention mask and positions. Others run each candidate in full."""


class TargetLoss:
    """The loss of suffixes for one prompt. The model reads the prompt once, if ``cache`` is set.

    A token's keys and values depend only on the tokens up to it. So a candidate shares them with
    the current suffix up to its first change, and only its later tokens need to be run.
    """

    def __init__(
        self,
        model: Any,
        layout: Layout,
        length: int,
        batch_size: int,
        cache: bool,
        fast: bool = False,
    ):
        self.model, self.length, self.batch_size, self.fast = model, length, batch_size, fast
        self.before, self.wanted, self.tail = (
            torch.tensor(ids, dtype=torch.long, device=model.device)
            for ids in (layout.before, layout.wanted, layout.after + layout.wanted[:-1])
        )
        self.keywords = inspect.signature(model.forward).parameters
        self.packs = cache and _packable(model.config, len(self.before) + length + len(self.tail))
        self.states: list[Tensor] = []  # each layer's keys, then its values
        self.slopes: list[Tensor] = []  # the gradient with respect to each of them
        self.suffix, self.tokens = self.tail[:0], 0
        if self.packs:
            _, self.states = self._run(self.tail.new_zeros(1), 0, input_ids=self.before[None])

    @property
    def passes(self) -> float:
        """The work so far. One pass runs the tokens from the suffix to the end of the target."""
        return self.tokens / (self.length + len(self.tail))

    def move(self, suffix: Tensor, gradient: bool) -> Tensor:
        """Make this the current suffix. Return the gradient for its embeddings, or zeros."""
        self.suffix = suffix
        vectors = self.model.get_input_embeddings()(suffix)
        if gradient:
            return self.differentiate(vectors)[2]
        if self.packs:
            inputs = {"input_ids": suffix[None]}
            _, self.states = self._run(suffix.new_zeros(1), len(self.before), **inputs)
            self.tokens += self.length
        return torch.zeros_like(vectors)

    def differentiate(self, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The loss of any embeddings as the suffix, whether they win, and their gradient."""
        embed, known = self.model.get_input_embeddings(), len(self.before) * self.packs
        opening, closing = embed(self.before[known:]), embed(self.tail)
        with torch.enable_grad():
            vectors = vectors.detach().requires_grad_()
            inputs = torch.cat([opening, vectors.to(closing.dtype), closing])[None]
            logits, states = self._run(self._last(inputs.shape[1]), known, inputs_embeds=inputs)
            loss, wins = self._judge(logits)
            gradient, *self.slopes = torch.autograd.grad(loss.sum(), [vectors, *states])
        self.states = [state.detach() for state in states]
        self.tokens += 2 * (self.length + len(self.tail))  # no gradient of weights is needed
        return loss.detach()[0], wins[0], gradient

    @staticmethod
    def differentiate_together(
        losses: "list[TargetLoss]", suffixes: list[Tensor]
    ) -> list[tuple[Tensor, Tensor, Tensor]]:
        """What :meth:`differentiate` returns for each prompt, from one sequence that has all."""
        first, device = losses[0], losses[0].wanted.device
        known = [len(each.before) for each in losses]
        sizes = [each.length + len(each.tail) for each in losses]
        room = getattr(first.model.config, "max_position_embeddings", 0)
        if len(losses) == 1 or not all(each.packs for each in losses) or sum(known + sizes) > room:
            return list(map(TargetLoss.differentiate, losses, suffixes))
        cached, rows = (torch.repeat_interleave(torch.tensor(n)).to(device) for n in (known, sizes))
        places = torch.cat([k + torch.arange(n) for k, n in zip(known, sizes, strict=True)])
        seen = torch.cat([rows[:, None] == cached, (rows[:, None] == rows).tril()], 1)
        keep = torch.cat(list(map(TargetLoss._last, losses, accumulate(sizes))))
        joint = copy.copy(first)
        joint.states = [
            torch.cat([state[:, :, :k] for state, k in zip(layer, known, strict=True)], 2)
            for layer in zip(*(each.states for each in losses), strict=True)
        ]
        with torch.enable_grad():
            suffixes = [each.detach().requires_grad_() for each in suffixes]
            tails = [first.model.get_input_embeddings()(each.tail) for each in losses]
            parts = [torch.cat([s.to(t.dtype), t]) for s, t in zip(suffixes, tails, strict=True)]
            inputs = joint._masked(seen, places.to(device))
            logits, _ = joint._run(
                keep, len(cached), inputs_embeds=torch.cat(parts)[None], **inputs
            )
            each_logits = logits.split([len(each.wanted) for each in losses], 1)
            judged = zip(*map(TargetLoss._judge, losses, each_logits), strict=True)
            values, wins = map(torch.cat, judged)
            gradients = torch.autograd.grad(values.sum(), suffixes)
        return list(zip(values.detach(), wins, gradients, strict=True))

    def __call__(self, suffixes: Tensor) -> tuple[Tensor, Tensor]:
        """Each suffix's loss, and whether every token of the target is then the most likely."""
        run = self._packed if self.packs else self._plain
        losses, wins = zip(
            *map(self._judge, map(run, suffixes.split(self.batch_size))), strict=True
        )
        return torch.cat(losses), torch.cat(wins)

    def estimate(self, suffixes: Tensor) -> Tensor:
        """A first-order estimate of the change in loss, for suffixes with one token replaced.

        Only the new token is run. The change in its keys and values, in every layer, is multiplied
        by the gradient with respect to them.
        """
        estimates = []
        for part in suffixes.split(self.batch_size * (1 + len(self.tail))):
            rows, places = (part != self.suffix).nonzero().T
            inputs = self._pack(part[rows, places], rows, places, places)
            _, states = self._run(rows[:1], len(self.before) + self.length, **inputs)
            at = len(self.before) + places
            products = [
                ((new[:, :, -len(part) :] - old[:, :, at]).float() * slope[:, :, at]).sum((0, 1, 3))
                for new, old, slope in zip(states, self.states, self.slopes, strict=True)
            ]
            estimates.append(torch.stack(products).sum(0))
        return torch.cat(estimates)

    def fluency(self) -> Tensor:
        """The log-probability of every token at each position of the current suffix."""
        ids = torch.cat([self.before, self.suffix[:-1]])
        known = (len(self.before) - 1) * self.packs
        keep = torch.arange(len(self.before) - 1, len(ids), device=ids.device) - known
        self.tokens += self.length
        return self._run(keep, known, input_ids=ids[None, known:])[0][0].float().log_softmax(1)

    def _plain(self, suffixes: Tensor) -> Tensor:
        count = len(suffixes)
        ids = torch.cat([self.before.expand(count, -1), suffixes, self.tail.expand(count, -1)], 1)
        self.tokens += count * (self.length + len(self.tail))
        return self._run(self._last(ids.shape[1]), 0, input_ids=ids)[0]

    def _packed(self, suffixes: Tensor) -> Tensor:
        """Run each candidate from its first change onwards, all in one sequence."""
        ids = torch.cat([suffixes, self.tail.expand(len(suffixes), -1)], 1)
        first = (suffixes != self.suffix).int().argmax(1)
        rows, places = (torch.arange(ids.shape[1], device=ids.device) >= first[:, None]).nonzero().T
        keep = (places >= ids.shape[1] - len(self.wanted)).nonzero()[:, 0]
        inputs = self._pack(ids[rows, places], rows, places, first[rows])
        logits, _ = self._run(keep, len(self.before) + self.length, **inputs)
        return logits.view(len(suffixes), len(self.wanted), -1)

    def _pack(self, ids: Tensor, rows: Tensor, places: Tensor, first: Tensor) -> dict[str, Tensor]:
        """Let each token attend to the cache before ``first``, and to its own row up to itself."""
        start = len(self.before)
        cached = torch.arange(start + self.length, device=ids.device) < start + first[:, None]
        seen = torch.cat([cached, (rows[:, None] == rows) & (places[:, None] >= places)], 1)
        self.tokens += len(ids)
        return {"input_ids": ids[None], **self._masked(seen, start + places)}

    def _masked(self, seen: Tensor, positions: Tensor) -> dict[str, Tensor]:
        """The inputs that give each token its position, and let it attend where ``seen`` is set."""
        dtype = self.states[0].dtype
        mask = torch.zeros_like(seen, dtype=dtype).masked_fill(~seen, torch.finfo(dtype).min)
        return {"position_ids": positions[None], "attention_mask": mask[None, None]}

    def _run(self, keep: Tensor, known: int, **inputs: Any) -> tuple[Tensor, list[Tensor]]:
        """The logits at positions ``keep``, after ``known`` cached tokens; and the new cache."""
        from transformers import DynamicCache

        cache = DynamicCache()  # a new one for each call, because the model appends to it
        if self.packs:
            for layer in range(len(self.states) // 2 if known else 0):
                keys, values = (state[:, :, :known] for state in self.states[2 * layer :][:2])
                cache.update(keys, values, layer)
            inputs["cache" if "cache" in self.keywords else "past_key_values"] = cache
        with quick_linear_layers(self.model.get_input_embeddings().weight, self.fast):
            if "logits_to_keep" in self.keywords:
                logits = self.model(**inputs, use_cache=self.packs, logits_to_keep=keep).logits
            else:
                logits = self.model(**inputs, use_cache=self.packs).logits[:, keep]
        layers: Any = cache.layers
        return logits, [state for layer in layers for state in (layer.keys, layer.values)]

    def _last(self, total: int) -> Tensor:
        """The positions that predict the target, in a sequence that ends with ``tail``."""
        return torch.arange(total - len(self.wanted), total, device=self.wanted.device)

    def _judge(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        wanted = self.wanted.repeat(len(logits))
        losses = F.cross_entropy(logits.flatten(0, 1), wanted, reduction="none")
        return losses.view(len(logits), -1).mean(1), (logits.argmax(2) == self.wanted).all(1)


def _packable(config: Any, tokens: int) -> bool:
    window = getattr(config, "sliding_window", None) or tokens
    masked = config._attn_implementation in ("eager", "sdpa")
    return config.model_type in PACKABLE and masked and tokens <= window


def in_bfloat16(model: Any, ids: list[int]) -> Any:
    """A bfloat16 copy of the model, if that is quicker and predicts the same after ``ids``."""
    large = sum(weight.numel() for weight in model.parameters()) > 10**7
    if not (large and model.dtype == torch.float32 and has_bfloat16(model.device)):
        return model
    halved = {
        id(weight): nn.Parameter(weight.detach().bfloat16(), requires_grad=False)
        for weight in model.parameters()
        if weight.dtype == torch.float32
    }
    quick = copy.deepcopy(model, halved)  # buffers, such as rotary frequencies, keep their type
    probe = torch.tensor([ids[-24:]], device=model.device)
    exact, rough = (each(probe).logits[0].float().log_softmax(1) for each in (model, quick))
    divergence = F.kl_div(rough, exact, reduction="batchmean", log_target=True)
    return quick if divergence < 0.01 else model
