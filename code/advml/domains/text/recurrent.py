"""The book's small sentiment classifier: an LSTM that reads word pieces."""

import functools
from os import PathLike
from types import SimpleNamespace
from typing import Any

from safetensors import safe_open
from torch import Tensor, nn

from advml import paths
from advml.data.sst2 import SST2_CLASSES
from advml.domains.text.classifier import Classifier
from advml.models.loading import restore

WEIGHTS = paths.MODELS / "text_lstm.safetensors"
WIDTH, HIDDEN = 12, 32

POLARITY_UNIT = 8
"""The first entry of each embedding is the token's polarity, in logits, divided by this."""


class SentimentLSTM(nn.Module):
    """Reads a sentence in both directions, and classifies the mean of its states."""

    config = SimpleNamespace(id2label=dict(enumerate(SST2_CLASSES)))

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, WIDTH)
        self.lstm = nn.LSTM(WIDTH, HIDDEN, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * HIDDEN, 2)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embedding

    def classify(self, embedded: Tensor) -> Tensor:
        """Logits, from embeddings of shape (sentences, tokens, width)."""
        states, _ = self.lstm(embedded)
        return self.head(states.mean(1))

    def forward(self, input_ids: Tensor) -> Tensor:
        return self.classify(self.embedding(input_ids))


class WordPieces:
    """BERT's way of splitting text, called like a tokeniser of the ``transformers`` library."""

    is_fast, model_max_length = True, 4096

    def __init__(self, tokens: list[str]) -> None:
        from tokenizers import BertWordPieceTokenizer  # far quicker to import than transformers

        self.tokens = tokens
        vocabulary = {token: i for i, token in enumerate(tokens)}
        self.backend, self.plain = (BertWordPieceTokenizer(vocabulary) for _ in range(2))
        self.plain.normalizer = None  # it takes half the time, and leaves most texts as they are

    def __call__(
        self,
        texts: list[str],
        add_special_tokens: bool = True,
        return_offsets_mapping: bool = False,
        verbose: bool = False,
    ) -> dict[str, Any]:
        if not all(isinstance(text, str) for text in texts):
            raise TypeError("This model reads single strings, not pairs.")
        joined = "".join(texts)
        normal = joined.isascii() and joined.isprintable() and joined == joined.lower()
        backend = self.plain if normal else self.backend
        found = backend.encode_batch(texts, add_special_tokens=add_special_tokens)
        encoded = {"input_ids": [each.ids for each in found]}
        if return_offsets_mapping:
            encoded["offset_mapping"] = [each.offsets for each in found]
        return encoded

    def convert_ids_to_tokens(self, ids: list[int]) -> list[str]:
        return [self.tokens[i] for i in ids]


def lstm(weights: str | PathLike[str] | None = None) -> Classifier:
    """Return a new copy of our LSTM for the sentiment of film reviews. Nothing is downloaded.

    Args:
        weights: A file to read instead of ours, such as ``advml train text_lstm`` writes.
    """
    tokens = _stored()[0]
    model = restore(lambda: SentimentLSTM(len(tokens)), "text_lstm", weights)
    return Classifier(model, WordPieces(tokens), batch_tokens=16_384)


@functools.cache
def polarities() -> dict[str, float]:
    """About 22,000 words, each with the log-odds that it is positive when it stands alone.

    The values are model-labelled, by DistilBERT fine-tuned on SST-2.
    """
    tokens, values = _stored()
    return {word: value for word, value in zip(tokens, values, strict=True) if word.isalpha()}


@functools.cache
def _stored() -> tuple[list[str], list[float]]:
    with safe_open(WEIGHTS, "pt") as file:
        values = POLARITY_UNIT * file.get_tensor("embedding.weight")[:, 0].float()
        return file.metadata()["vocabulary"].split(" "), values.tolist()
