"""A text classifier as an attack sees it: strings in, logits and gradients out."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from advml.core import checks
from advml.core.devices import has_bfloat16, seeded
from advml.core.model import WrappedModel, tensor_in
from advml.core.problem import gradient_of
from advml.domains.linear_layers import is_wide_on_cpu, quick_linear_layers

LONGEST = 20_000
"""The most characters that one text may have."""

WORDS_AT_ONCE = 200
"""Words are tokenised in long strings, which is several times quicker than one at a time."""

Text = str | tuple[str, str]
"""A string, or a pair such as a premise and a hypothesis."""

Span = tuple[int, int]
"""Where something starts and ends in a string."""


class Classifier:
    """A model together with its tokeniser. Call it on strings, or pairs, to get their logits.

    The model runs on its own device and in evaluation mode, and is left as it was.

    Args:
        model: A Hugging Face sequence classifier, or any module that has
            ``get_input_embeddings()``, takes the tokeniser's outputs as keywords, and returns
            logits.
        tokenizer: Its fast tokeniser, which can say where each token came from.
        batch_tokens: About how many tokens go through the model at once. This bounds the memory.
    """

    def __init__(self, model: Any, tokenizer: Any, batch_tokens: int = 2048) -> None:
        if not isinstance(model, nn.Module) or not hasattr(model, "get_input_embeddings"):
            raise TypeError(
                f"The model must be a module with get_input_embeddings(), not a "
                f"{type(model).__name__}. For a pipeline, pass pipe.model and pipe.tokenizer."
            )
        if not getattr(tokenizer, "is_fast", False):
            raise TypeError(
                "The tokeniser must be a fast one, which knows where each token came from. "
                "Load it with transformers.AutoTokenizer.from_pretrained(name)."
            )
        self.model: Any = model
        self.tokenizer = tokenizer
        self.batch_tokens = checks.count(batch_tokens, "batch_tokens")
        config = getattr(model, "config", None)
        self.names: dict[int, str] = dict(getattr(config, "id2label", {}))
        self.problem_type = getattr(config, "problem_type", None)
        positions = getattr(config, "max_position_embeddings", 0)
        self.limit = min(tokenizer.model_max_length, positions if positions > 0 else math.inf)

    @property
    def table(self) -> Tensor:
        """The embedding of each token in the vocabulary."""
        return self.model.get_input_embeddings().weight.detach()

    def to(self, device: str | torch.device) -> "Classifier":
        """Move the model, and return this classifier."""
        self.model.to(device)
        return self

    def __call__(self, texts: Sequence[Text]) -> Tensor:
        return self._logits(self.encode(as_texts(texts)), fast=False)

    def encode(self, texts: list[Text]) -> Any:
        """The tokens of unedited texts, which must fit the model."""
        encoded = self.tokenizer(texts, verbose=False)
        for index, ids in enumerate(encoded["input_ids"]):
            if not 0 < len(ids) <= self.limit:
                raise ValueError(
                    f"Text {index} has {len(ids)} tokens, and the model reads from 1 to "
                    f"{self.limit}. Shorten it, or leave it out."
                )
        return encoded

    def logits(self, texts: Sequence[Text], fast: bool = False) -> Tensor:
        """The logits of edited texts; with ``fast``, in bfloat16 or by oneDNN if quicker.

        A text that is now too long for the model gets NaN. To cut it would be another edit.
        """
        return self._logits(self.tokenizer(list(texts), verbose=False), fast)

    def gradients(
        self,
        texts: list[Text],
        loss: Callable[[Tensor, list[int]], Tensor],
        fast: bool = False,
        part: int = 0,
    ) -> list[tuple[Tensor, list[Span]]]:
        """For each text, the gradient at each token's embedding, and each token's characters.

        ``loss(logits, rows)`` gives the losses of the texts whose indices are ``rows``. In a
        pair, only the tokens of member ``part`` have characters.
        """
        encoded = self.tokenizer(texts, return_offsets_mapping=True)
        spans = encoded.pop("offset_mapping")
        for row in range(len(texts)) if isinstance(texts[0], tuple) else ():
            members = zip(spans[row], encoded.sequence_ids(row), strict=True)
            spans[row] = [span if member == part else (0, 0) for span, member in members]
        found: dict[int, Tensor] = {}
        leaves: list[Tensor] = []

        def record(_: nn.Module, __: Any, embedded: Tensor) -> Tensor:
            leaves.append(embedded.detach().requires_grad_())
            return leaves[-1].clone()  # some models add the positions in place

        layer = self.model.get_input_embeddings()
        with self.running(fast), torch.enable_grad(), layer.register_forward_hook(record):
            for rows, inputs in self._batches(encoded):
                leaves.clear()
                losses = loss(self._forward(inputs), rows)
                if not leaves:
                    raise ValueError(
                        "The model never calls the layer that get_input_embeddings() returns, so "
                        "there is no gradient to follow. Pass guided=False to do without one."
                    )
                found |= zip(rows, gradient_of(losses, leaves[0]).float(), strict=True)
        return [(found[row], spans[row]) for row in range(len(texts))]

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """The tokens of each word, as it would be split in the middle of a sentence."""
        ids, counts = self._split(words)
        tokens = ids.tolist()
        return [tokens[start:stop] for start, stop in pairwise([0, *counts.tolist()])]

    def _split(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """All the words' tokens, and how many there are up to the end of each word."""
        groups = [words[i : i + WORDS_AT_ONCE] for i in range(0, len(words), WORDS_AT_ONCE)]
        settings = {"add_special_tokens": False, "return_offsets_mapping": True, "verbose": False}
        encoded = self.tokenizer([" " + " ".join(group) for group in groups], **settings)
        counts, before = [np.zeros(0, np.int64)], 0
        for group, spans in zip(groups, encoded["offset_mapping"], strict=True):
            ends = (np.fromiter(map(len, group), np.int64) + 1).cumsum()
            token_ends = np.fromiter(map(itemgetter(1), spans), np.int64)
            counts.append(before + token_ends.searchsorted(ends, side="right"))
            before += len(spans)
        ids = np.fromiter(chain.from_iterable(encoded["input_ids"]), np.int64)
        return ids, np.concatenate(counts)

    def embed(self, pieces: list[list[int]]) -> Tensor:
        """The sum of the embeddings of each word's tokens."""
        ids = np.fromiter(chain.from_iterable(pieces), np.int64)
        return self.embed_bags(*self._bags(ids, np.cumsum([*map(len, pieces)], dtype=np.int64)))

    def bags(self, words: Sequence[str]) -> tuple[Tensor, Tensor]:
        """All the words' tokens in one row, and where each word starts."""
        return self._bags(*self._split(words))

    def _bags(self, ids: np.ndarray, counts: np.ndarray) -> tuple[Tensor, Tensor]:
        starts, device = np.concatenate([[0], counts[:-1]]), self.table.device
        return torch.from_numpy(ids).to(device), torch.from_numpy(starts).to(device)

    def embed_bags(self, ids: Tensor, starts: Tensor) -> Tensor:
        """As :meth:`embed`, for what :meth:`bags` returns."""
        return F.embedding_bag(ids, self.table, starts, mode="sum").float()

    def _logits(self, encoded: Any, fast: bool) -> Tensor:
        order, parts = [], []
        with self.running(fast), torch.no_grad():
            for rows, inputs in self._batches(encoded):
                order += rows
                parts.append(self._forward(inputs))
        known = torch.cat(parts) if parts else self(["a"])[:0]
        logits = known.new_full((len(encoded["input_ids"]), *known.shape[1:]), math.nan)
        logits[order] = known
        return logits

    def _forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return tensor_in(self.model(**inputs)).float()

    def _batches(self, encoded: Any) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
        """Texts of equal length go together: padding costs time, and some models can see it."""
        by_length, device = defaultdict(list), self.table.device
        for row, ids in enumerate(encoded["input_ids"]):
            if 0 < len(ids) <= self.limit:
                by_length[len(ids)].append(row)
        for length, group in by_length.items():
            size = max(1, self.batch_tokens // length)
            for first in range(0, len(group), size):
                rows = group[first : first + size]
                inputs = {key: [values[row] for row in rows] for key, values in encoded.items()}
                yield rows, {key: torch.tensor(v, device=device) for key, v in inputs.items()}

    @property
    def gains_from_bfloat16(self) -> bool:
        """Whether ``fast`` lowers the precision."""
        return is_wide_on_cpu(self.table) and has_bfloat16()

    @contextmanager
    def running(self, fast: bool) -> Iterator[None]:
        """Put the model in evaluation mode, and with ``fast`` perhaps in a quicker form."""
        rough = fast and self.gains_from_bfloat16
        with (
            torch.inference_mode(False),
            WrappedModel(self.model),
            torch.autocast("cpu", torch.bfloat16, enabled=rough),
            quick_linear_layers(self.table, fast and not rough),
        ):
            yield


def pretrained(name: str) -> Classifier:
    """Download a sequence classifier and its tokeniser from the Hugging Face hub."""
    import transformers

    with seeded(0), torch.inference_mode(False):
        model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    return Classifier(model, transformers.AutoTokenizer.from_pretrained(name))


def as_texts(texts: Any) -> list[Text]:
    """A list of strings or of pairs, from one string or any collection of them."""
    if isinstance(texts, Mapping):
        raise TypeError("texts is a dict. Pass a list of strings, or list(zip(firsts, seconds)).")
    rows = texts.to_numpy() if hasattr(texts, "columns") else texts  # a table iterates over names
    found = [_text(row, i) for i, row in enumerate([rows] if isinstance(rows, str) else rows)]
    if not found:
        raise ValueError("There are no texts. Pass a list with at least one string.")
    if len({type(text) for text in found}) > 1:
        raise TypeError("Some texts are strings and some are pairs. Pass only one kind.")
    return found


def _text(row: Any, index: int) -> Text:
    members = list(row) if isinstance(row, tuple | list | np.ndarray) and len(row) <= 2 else []
    for member in members or [row]:
        if not isinstance(member, str):
            raise TypeError(
                f"Text {index} is a {type(member).__name__}. Pass strings or pairs of strings, not "
                "tokens, and drop any missing values."
            )
        if len(member) > LONGEST:
            raise ValueError(
                f"Text {index} has {len(member):,} characters, and the limit is {LONGEST:,}. "
                "Split it into shorter texts."
            )
    first, *second = map(str, members or [row])
    return (first, *second) if second else first  # type: ignore[return-value]
