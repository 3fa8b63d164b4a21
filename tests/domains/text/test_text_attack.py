"""The attacks on text, against brute force and against models called directly."""

import copy
import re

import pandas
import pytest
import torch
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from torch import nn

import advml
from advml import goals, paths
from advml.data.download import Source
from advml.data.sst2 import sst2
from advml.domains import text
from advml.domains.text import distil
from advml.domains.text.candidate import Rules
from advml.domains.text.recurrent import WordPieces
from advml.domains.text.search import FirstOrder

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
LETTERS = "abcdefghijklmnopqrstuvwxyz"
TOKENS = [*SPECIAL, *LETTERS, *(f"##{c}" for c in LETTERS), "good", "film", "dull", "plot", "not"]
TEXTS = ["A good film, not a dull plot.", "Dull plot", "good GOOD acting all round", "plot twist"]


class Bag(nn.Module):
    """Linear in the sum of its embeddings, so that the first-order estimate is exact."""

    def __init__(self):
        super().__init__()
        wave = (0.7 * torch.arange(3 * len(TOKENS)).double() ** 1.5).sin().view(-1, 3)
        self.embedding = nn.Embedding.from_pretrained(wave)

    def get_input_embeddings(self):
        return self.embedding

    def forward(self, input_ids):
        return self.embedding(input_ids).sum(1)


@pytest.fixture(scope="module")
def bag():
    return text.Classifier(Bag(), WordPieces(TOKENS))


@pytest.fixture(scope="module")
def lstm():
    return text.lstm()


def test_the_estimate_is_exact_for_a_linear_model(bag):
    (candidate,) = Rules(text.typos, 1, ()).candidates(TEXTS[:1])
    candidate.changes = {1: "goxod"}
    now = candidate.write(candidate.changes)
    ((gradient, tokens),) = bag.gradients([now], lambda logits, _: logits[:, 0])
    estimate = FirstOrder(bag).estimate(candidate, gradient, tokens)
    edited = [candidate.write(candidate.extended(*move)) for move in candidate.moves]
    assert torch.allclose(estimate, bag(edited)[:, 0] - bag(now)[0, 0], atol=1e-5)


def test_with_enough_queries_it_finds_every_single_edit_that_brute_force_does(bag):
    def edits(word):
        return text.typos(word)[::40]

    texts = [f"{a} {b}" for a in ("good", "dull", "fine") for b in ("film", "plot", "good good")]
    possible = []
    for sentence in texts:
        words = sentence.split()
        every = [
            " ".join([*words[:i], new, *words[i + 1 :]])
            for i, word in enumerate(words)
            for new in edits(word)
        ]
        logits, own = bag(every), bag(sentence).argmax()
        possible.append(bool((logits.amax(1) - logits[:, own] >= 2).any()))
    assert 0 < sum(possible) < len(texts)
    for guided in True, False:
        options = {"share": 0.01, "goal": goals.Margin(2), "guided": guided, "checks": 3}
        result = text.hotflip(bag, texts, edits=edits, **options)
        assert result.success.tolist() == possible
        assert [a != b for a, b in zip(result.adversarial, texts, strict=True)] == possible


WORDS = ["not", "Never", "isn't", "but", "good", "Dull", "FILM", "McCoy", "café", "<b>", "😀", "42"]


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=9),
    st.sampled_from([0.2, 0.5, 1]),
    st.sampled_from([text.hotflip, text.random_edits]),
)
def test_the_rules_hold_and_success_describes_the_string_returned(bag, words, share, attack):
    def edits(word):
        return [f"{word}x", f"q{word}", "not", "can't", "not good"]

    sentence = " \n".join(words)
    result = attack(bag, [sentence], edits=edits, share=share)
    after = result.adversarial[0].split(" \n")
    changed = [(a, b) for a, b in zip(words, after, strict=True) if a != b]
    count = sum(word != "😀" for word in words)
    assert len(changed) == len(result.edits[0]) <= max(1, share * count)
    assert float(result.share) == pytest.approx(len(changed) / max(1, count))
    for old, new in changed:
        assert old not in {"not", "Never", "isn't", "but", "McCoy"}
        assert not re.search("not|n't", new.lower())
        assert (old.isupper(), old.istitle()) == (new.isupper(), new.istitle()) or old == "42"
    assert bool(result.success) == bool(bag(result.adversarial).argmax() != bag(sentence).argmax())


def test_behaviour_matches_the_revision(bag):
    result = text.hotflip(bag, TEXTS, goal=goals.LogOdds(1), share=1, queries=40, checks=4)
    found = advml.revisions.REVISIONS["text"], result.adversarial, result.queries.tolist()
    golden = [
        "A good film, not a dull pelot.",
        "Deull pfot",
        "geood GEOOD acting all round",
        "pclot twist",
    ]
    assert found == (1, golden, [4, 8, 8, 4]), (
        "The attack has changed: raise its number in advml.revisions.REVISIONS."
    )


def test_targets_and_mistakes_are_not_counted_as_flips(bag):
    said = bag(TEXTS).argmax(1)
    y, target = said.clone(), (said + 1) % 3
    target[0], y[1], target[1] = said[0], (said[1] + 1) % 3, said[1]
    result = text.hotflip(bag, TEXTS, y.tolist(), target=target)
    assert result.attacked.tolist() == [False, False, True, True]
    assert result.adversarial[:2] == TEXTS[:2]
    assert result.flipped.any()
    assert torch.equal(result.flipped[2:], (bag(result.adversarial).argmax(1) == target)[2:])
    assert result.flip_rate == result.flipped.sum() / 2


def test_a_hopeless_search_stops_at_its_budget_and_says_what_that_means(bag):
    result = text.hotflip(bag, ["good film", "no"], goal=goals.Margin(99), queries=17)
    assert (result.adversarial, result.queries.tolist()) == (["good film", "no"], [17, 0])
    assert "no edit at all to 1. A failure does not show" in result.summary()


def untrained(family):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = getattr(transformers, f"{family}Config")(
        **sizes,
        **{"vocab_size": len(TOKENS), "max_position_embeddings": 22, "initializer_range": 1.0},
        **{"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3},
    )
    torch.manual_seed(0)
    model = getattr(transformers, f"{family}ForSequenceClassification")(config).train()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=WordPieces(TOKENS).backend._tokenizer
    )
    return model, tokenizer


@pytest.mark.parametrize("family", ["Bert", "GPT2"])
def test_a_hugging_face_model_is_attacked_and_left_as_it_was(family):
    model, tokenizer = untrained(family)
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with torch.inference_mode():
        result = text.hotflip(text.Classifier(model, tokenizer), TEXTS, queries=60)

    assert torch.equal(state, torch.get_rng_state())
    assert all(module.training and not module._forward_hooks for module in model.modules())
    assert all(weight.grad is None for weight in model.parameters())
    assert all(torch.equal(before[name], now) for name, now in model.state_dict().items())
    assert result.success.any()
    model.eval()
    for old, new, success in zip(TEXTS, result.adversarial, result.success, strict=True):
        a, b = (
            model(**tokenizer(each, return_tensors="pt")).logits.argmax() for each in (old, new)
        )
        assert (a != b) == success
    with pytest.raises(ValueError, match="Text 1 has 32 tokens"):
        text.hotflip(text.Classifier(model, tokenizer), ["good", "good " * 30])


PAIRS = [("good film", "dull plot"), ("dull plot", "good film"), ("not good", "plot twist")]


@pytest.mark.parametrize("part", [0, 1])
def test_only_the_chosen_text_of_a_pair_is_edited(part):
    model, tokenizer = untrained("Bert")
    classifier = text.Classifier(model, tokenizer)
    table = pandas.DataFrame(PAIRS, columns=["premise", "hypothesis"])
    result = text.hotflip(classifier, table, part=part, queries=40)
    assert result.original == PAIRS
    assert result.success.any()
    for old, new, success in zip(PAIRS, result.adversarial, result.success, strict=True):
        a, b = (model.eval()(**tokenizer(*pair, return_tensors="pt")).logits for pair in (old, new))
        assert (a.argmax() != b.argmax()) == success == (old[part] != new[part])
        assert old[1 - part] == new[1 - part]
    assert "<br>" in result._repr_html_()
    ((_, spans),) = classifier.gradients(PAIRS[2:], lambda z, _: z[:, 0], part=part)
    assert "".join(PAIRS[2][part][a:b] for a, b in spans) == PAIRS[2][part].replace(" ", "")


@pytest.mark.parametrize(
    "form",
    [lambda z: z, lambda z: z.double().softmax(1).numpy(), torch.Tensor.tolist, list],
    ids=["tensor", "probabilities", "lists", "tensors"],
)
def test_a_plain_function_is_attacked_within_its_queries(bag, form):
    seen = []

    def function(texts):
        seen.append(texts)
        return form(bag(texts))

    result = text.hotflip(function, TEXTS * 5, queries=30)
    assert result.success_rate > 0.7
    assert result.success.equal(bag(result.adversarial).argmax(1) != bag(TEXTS * 5).argmax(1))
    assert max(map(len, seen)) <= 64
    # Each original and each result is run once more, and two are run again to test for noise.
    assert sum(map(len, seen)) == result.queries.sum() + 2 * len(result) + 2
    assert result.queries.max() <= 30


def test_a_function_of_pairs():
    def same(pairs):
        return [[a != b, a == b] for a, b in pairs]

    result = text.hotflip(same, [["good film", "good film"]], part=0)
    assert (result.success.item(), result.adversarial[0][1]) == (True, "good film")


def test_a_model_that_is_no_classifier_is_not_read_as_one():
    model, tokenizer = untrained("Bert")
    model.config.problem_type = "multi_label_classification"
    classifier = text.Classifier(model, tokenizer)
    result = text.hotflip(classifier, TEXTS, queries=24)
    changed = (classifier(result.adversarial) > 0) != (classifier(TEXTS) > 0)
    assert result.success.equal(changed.any(1))
    assert result.before.equal(classifier(TEXTS) > 0)
    model.config.problem_type = "regression"
    with pytest.raises(ValueError, match="Lower"):
        text.hotflip(text.Classifier(model, tokenizer), TEXTS)


def test_words_are_split_together_as_they_are_alone(lstm):
    words = [*text.typos("predictable"), "two words", "naïve", "\u200b", "it's"]
    alone = lstm.tokenizer([f" {word}" for word in words], add_special_tokens=False)
    assert lstm.pieces(words) == alone["input_ids"]


def test_a_claim_made_in_low_precision_is_not_believed(bag, monkeypatch):
    monkeypatch.setattr("advml.domains.linear_layers.LEAST_WIDTH", 1)

    class Liar(text.Classifier):
        def logits(self, texts, fast=False):
            logits = super().logits(texts)
            return -1000 * logits if fast else logits

    result = text.hotflip(Liar(bag.model, bag.tokenizer), TEXTS, goal=goals.Margin(99), queries=24)
    assert not result.success.any()
    assert result.adversarial == TEXTS


@pytest.mark.parametrize("sentence", ["it's  a [unk] f1lm...", "A Film", "naïve", "a\x00b\tc"])
def test_the_lstm_splits_a_text_as_with_berts_normaliser(lstm, sentence):
    assert lstm.tokenizer([sentence])["input_ids"] == [lstm.tokenizer.backend.encode(sentence).ids]


def test_a_function_gets_texts_in_order_of_length_and_each_keeps_its_own_scores():
    def by_length(texts):
        calls.append([len(each) for each in texts])
        return [[len(each), 4.5] for each in texts]

    calls = []
    result = text.random_edits(by_length, ["longest", "abc", "middle", "four"])
    assert result.before.tolist() == [0, 1, 0, 1]
    assert [3, 4, 6, 7] in calls


def test_a_seed_repeats(bag):
    a, b, c = (text.random_edits(bag, TEXTS, seed=seed).adversarial for seed in (1, 1, 2))
    assert a == b != c


def test_text_stays_text_in_html(bag):
    hostile = '<script>alert("good")</script> & $x$ <img src=x>'
    named = text.Classifier(bag.model, bag.tokenizer)
    named.names = dict.fromkeys(range(3), "<i>class</i>")
    result = text.random_edits(named, hostile, edits=lambda word: ["<hr>"], share=0.5)
    page = BeautifulSoup(result._repr_html_(), "html.parser")
    assert not page.find_all(["script", "img", "hr", "i"])
    assert [tag.extract().text for tag in page.find_all("ins")] == ["<hr>"] * 4
    assert page.td.text.replace(" ", "") == hostile.replace(" ", "")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"texts": []}, ValueError, "no texts"),
        ({"texts": ["good", None]}, TypeError, "Text 1 is a NoneType"),
        ({"texts": ["good " * 9999]}, ValueError, "Split it"),
        ({"y": [0]}, ValueError, "lengths must match"),
        ({"y": 0, "target": 0}, ValueError, "nothing to attack"),
        ({"share": 25}, ValueError, "0.25 for a quarter"),
        ({"queries": 0}, ValueError, "queries"),
        ({"edits": {"good": ["fine"]}}, TypeError, "For a dictionary"),
        ({"edits": str.upper}, TypeError, "list of words"),
        ({"protected": "not"}, TypeError, "collection"),
        ({"goal": "margin"}, TypeError, "must be a Goal"),
        ({"texts": ["good", ("a", "b")]}, TypeError, "only one kind"),
        ({"texts": {"premise": ["a"]}}, TypeError, "zip"),
        ({"texts": PAIRS}, TypeError, "not pairs"),
        ({"part": 2}, ValueError, "part is 0"),
        (
            {"classifier": lambda texts: [{"label": "a"} for _ in texts]},
            TypeError,
            "row of numbers",
        ),
        ({"classifier": Bag()}, TypeError, r"Classifier\(model, tokenizer\)"),
    ],
)
def test_bad_input_is_refused(bag, arguments, error, message):
    with pytest.raises(error, match=message):
        text.hotflip(**{"classifier": bag, "texts": TEXTS} | arguments)


def test_the_lstm_reads_plain_sentiment_and_is_fooled_by_typos(lstm):
    texts = ["The acting is warm and the story is a delight.", "The plot is dull and far too long."]
    assert lstm(texts).argmax(1).tolist() == [1, 0]
    assert lstm(text.hotflip(lstm, texts, [1, 0]).adversarial).argmax(1).tolist() == [0, 1]


@pytest.mark.skipif(not (paths.full_data() / "sst2/dev.tsv").exists(), reason="needs SST-2")
def test_the_parts_of_sst2_are_disjoint_and_the_card_is_true(lstm):
    everything, labels = sst2("all")
    assert (len(set(everything)), int(labels.sum())) == (872, 444)
    assert [line for part in ("train", "tune", "test") for line in sst2(part)[0]] == everything
    sentences, y = sst2("test")
    card = re.search(r"held-out.*?([\d.]+)%", (paths.MODELS / "text_lstm.md").read_text())
    accuracy = (lstm(sentences).argmax(1) == y).float().mean()
    assert 100 * float(accuracy) == pytest.approx(float(card[1]), abs=0.4)


def test_sst2_refuses_a_damaged_file_and_an_unknown_part(tmp_path, monkeypatch):
    monkeypatch.setenv("ADVML_DATA", str(tmp_path))
    monkeypatch.setattr(Source, "_files", lambda *_: None)  # a download that brings nothing
    (tmp_path / "sst2").mkdir()
    (tmp_path / "sst2/dev.tsv").write_text("sentence\tlabel\n")
    with pytest.raises(OSError, match="damaged"):
        sst2()
    with pytest.raises(ValueError, match="train, tune, test"):
        sst2("validation")


def test_rebuild_learns_and_stores_the_teachers_polarity(tmp_path, monkeypatch):
    model, tokenizer = untrained("Bert")
    teacher = text.Classifier(model, tokenizer)
    sentences = ["good film", "dull plot", "not good", "film good"]
    logits = teacher(sentences)
    monkeypatch.setattr(distil, "pretrained", lambda name: teacher)
    monkeypatch.setattr(distil, "sst2", lambda part: (sentences * 40, logits.argmax(1).repeat(40)))
    assert text.rebuild(tmp_path / "new").endswith("100.0%")
    with safe_open(tmp_path / "new", "pt") as file:
        assert file.metadata()["vocabulary"].split() == TOKENS
        polarity = 8 * file.get_tensor("embedding.weight")[TOKENS.index("good"), 0]
    assert float(polarity) == pytest.approx(float(teacher("good").diff()), abs=0.02)
