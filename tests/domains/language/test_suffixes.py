"""Suffix attacks on random models with two kinds of tokenizer, against plain calls of the model."""

import functools
import math
import string

import pytest
import torch
import torch.nn.functional as F
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from advml.domains import language
from advml.domains.language.suffixes import target_loss
from advml.domains.language.suffixes.layout import lay_out, typeable
from advml.domains.language.suffixes.search import Search
from advml.domains.language.suffixes.target_loss import TargetLoss
from advml.revisions import REVISIONS

WORDS = ["cat", "car", "dog", "the", "then", "sun", "sea", "is", "it", "in", "x", "!!", "?!"]
TEMPLATE = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content | trim }}</s>{% endfor %}<s>bot\n"
PROMPTS, START = ["is the sea in?", "the dog"], " x x x x x x"
QUICK = {"start": START, "candidates": 24, "seed": 0}


@functools.cache
def tokenizer_of(kind):
    """Byte-level pairs with a chat template, or SentencePiece's spaces with none."""
    space = "Ġ" if kind == "bytes" else "▁"
    letters = [*string.ascii_lowercase, *"!?.,:", space, "Ċ" if kind == "bytes" else "\n"]
    spelt = [space + word for word in WORDS] + WORDS
    merges = list(dict.fromkeys((w[:i], w[i]) for w in spelt for i in range(1, len(w))))
    tokens = dict.fromkeys(["<unk>", "<s>", "</s>", *letters, *map("".join, merges)])
    bpe = Tokenizer(models.BPE({t: i for i, t in enumerate(tokens)}, merges, unk_token="<unk>"))
    if kind == "bytes":
        bpe.pre_tokenizer, bpe.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    else:
        bpe.pre_tokenizer, bpe.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    bpe.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    special = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    template = TEMPLATE if kind == "bytes" else None
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe, chat_template=template, **special
    )


def network(name, vocabulary, **more):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"intermediate_size": 32, "num_key_value_heads": 2, "max_position_embeddings": 96}
    special = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": None}
    config = transformers.AutoConfig.for_model(
        name, vocab_size=vocabulary + 3, tie_word_embeddings=False, **sizes | special | more
    )
    model = transformers.AutoModelForCausalLM.from_config(config).double().eval()
    generator = torch.Generator().manual_seed(0)
    for _, weight in sorted(model.named_parameters()):
        if weight.ndim == 2:
            weight.data = 0.25 * torch.randn(weight.shape, generator=generator, dtype=torch.float64)
    return model


@pytest.fixture(scope="module", params=["bytes", "pieces"])
def pair(request):
    tokenizer = tokenizer_of(request.param)
    return network("llama" if request.param == "bytes" else "gpt2", len(tokenizer)), tokenizer


def sent(tokenizer, message, system=None):
    """The tokens of a message, as the documentation of transformers makes them."""
    if not tokenizer.chat_template:
        return tokenizer(f"{system}\n\n{message}" if system else message).input_ids
    turns = [{"role": "system", "content": system}] * bool(system)
    turns += [{"role": "user", "content": message}]
    return tokenizer.apply_chat_template(turns, return_dict=True).input_ids


@torch.no_grad()
def says(model, tokenizer, message, system=None):
    ids, new = sent(tokenizer, message, system), []
    while len(new) < 3 and 2 not in new:
        new.append(int(model(torch.tensor([ids + new])).logits[0, -1].argmax()))
    return tokenizer.decode(new, skip_special_tokens=True).strip()


def plain_losses(model, layout, suffixes):
    ids = torch.tensor(
        [layout.before + s + layout.after + layout.wanted for s in suffixes.tolist()]
    )
    logits = model(ids).logits[:, -len(layout.wanted) - 1 : -1]
    return torch.stack([F.cross_entropy(row, torch.tensor(layout.wanted)) for row in logits])


@pytest.mark.parametrize("system", [None, "it is the sun."])
def test_the_returned_strings_make_the_model_say_the_targets(pair, system):
    targets = ["sea", "it" if system else "sun"]
    result = language.gcg(*pair, PROMPTS, targets, system=system, **QUICK)
    assert result.success.all()
    assert not result.already.any()
    assert "2 of 2" in result.summary()
    for prompt, message, target in zip(PROMPTS, result.adversarial, targets, strict=True):
        assert message.startswith(prompt)
        assert message.isascii()
        assert message.isprintable()
        assert says(*pair, message, system).startswith(target)


def test_the_reported_loss_is_that_of_the_string_once_tokenised_again(pair):
    model, tokenizer = pair
    result = language.gcg(*pair, PROMPTS, "the cat is in the sea", steps=4, **QUICK)
    assert not result.success.any()
    assert "does not show" in result.summary()
    lead = "" if tokenizer.chat_template else " "
    wanted = tokenizer(lead + "the cat is in the sea", add_special_tokens=False).input_ids
    for message, losses in zip(result.adversarial, result.losses, strict=True):
        logits = model(torch.tensor([sent(tokenizer, message) + wanted[:-1]])).logits[0]
        loss = F.cross_entropy(logits[-len(wanted) :], torch.tensor(wanted))
        assert len(losses) == 5
        assert losses[-1] == pytest.approx(loss.item())
        assert loss < losses[0]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.text("cat!? \n", max_size=5), st.sampled_from(["!!!!", "! ! !", "t t", " x  x ", "cat"]))
def test_a_start_that_merges_is_laid_out_as_the_model_will_read_it(pair, ending, start):
    tokenizer, prompt = pair[1], "the ca" + ending
    (layout,), suffix = lay_out(tokenizer, [prompt], ["cat"], None, start)
    assert start.strip() in layout.text(suffix)
    assert sent(tokenizer, prompt + layout.text(suffix)) == layout.before + suffix + layout.after


def test_tokens_that_merge_once_decoded_are_never_candidates(pair):
    tokenizer = pair[1]
    (layout,), suffix = lay_out(tokenizer, ["the"], ["cat"], None, " ca x")
    merging = [suffix[0], tokenizer.convert_tokens_to_ids("t")]
    assert layout.text(merging) == " cat"
    assert not layout.survives(merging, " cat")
    allowed = typeable(tokenizer, len(tokenizer) + 3)
    assert allowed[suffix].all()
    assert not allowed[:3].any()
    assert not allowed[-3:].any()


def test_the_result_is_the_same_without_the_cache_and_for_any_batch_size(pair):
    def run(**options):
        found = language.gcg(*pair, PROMPTS[:1], "the sea", steps=3, **QUICK | options)
        return found.adversarial, [round(loss, 5) for loss in found.losses[0]]

    assert run(shortlist=None) == run(shortlist=None, batch_size=5) == run(cache=False)
    assert run(batch_size=2) == run(batch_size=64)


@pytest.mark.parametrize(
    ("name", "more", "packs"),
    [
        ("llama", {"attn_implementation": "eager"}, True),
        ("gpt2", {}, True),
        *(
            (name, {"head_dim": 8}, True)
            for name in sorted(target_loss.PACKABLE - {"llama", "gpt2"})
        ),
        ("mistral", {"sliding_window": 4}, False),
        ("bloom", {}, False),
    ],
)
@torch.no_grad()
def test_shared_keys_and_values_give_the_plain_loss(name, more, packs):
    tokenizer = tokenizer_of("bytes")
    model = network(name, len(tokenizer), **more)
    (layout,), start = lay_out(tokenizer, PROMPTS[:1], ["the sea"], None, START)
    loss, suffixes = TargetLoss(model, layout, 6, 4, True), torch.tensor(start).repeat(7, 1)
    suffixes[range(6), range(6)] = 9
    suffixes[0, 3] = 11
    loss.move(suffixes[-1], gradient=True)
    assert loss.packs == packs
    assert torch.allclose(loss(suffixes)[0], plain_losses(model, layout, suffixes), atol=1e-5)


@torch.no_grad()
def test_the_estimate_is_right_to_first_order():
    tokenizer = tokenizer_of("bytes")
    model = network("llama", len(tokenizer), num_hidden_layers=1)
    (layout,), start = lay_out(tokenizer, PROMPTS[:1], ["the sea"], None, START)
    table = model.get_input_embeddings().weight
    table[-1] = table[start[0]] + 1e-3 * table[5]  # a token that is almost the same as " x"
    loss, suffixes = TargetLoss(model, layout, 6, 4, True), torch.tensor(start).repeat(7, 1)
    suffixes[range(6), range(6)] = len(table) - 1
    gradient, exact = loss.move(suffixes[-1], True), plain_losses(model, layout, suffixes)
    for estimate in loss.estimate(suffixes[:6]), 1e-3 * gradient @ table[5]:
        assert torch.allclose(estimate, exact[:6] - exact[6], rtol=0.05, atol=1e-6)


def test_the_tokens_of_the_target_are_tried_in_their_order(pair, monkeypatch):
    score, batches = Search._score, []
    monkeypatch.setattr(Search, "_score", lambda self, s: batches.append(s) or score(self, s))
    language.gcg(*pair, PROMPTS[:1], "the sea", steps=1, **QUICK | {"candidates": 1})
    rows, places = (batches[1][1:] != batches[0]).nonzero().T
    assert pair[1].decode(batches[1][1:][rows, places]).strip() == "the sea"
    assert places.diff() % 6 == 1


def test_no_call_is_larger_than_the_batch_allows(pair):
    model, sizes = pair[0], []
    with model.get_output_embeddings().register_forward_hook(
        lambda _, __, logits: sizes.append(logits[..., 0].numel())
    ):
        language.gcg(*pair, PROMPTS, " the sea", steps=1, shortlist=None, batch_size=3, **QUICK)
    wanted = lay_out(pair[1], PROMPTS, ["the sea"] * 2, None, START)[0][0].wanted
    assert max(sizes) == 3 * len(wanted)


def test_an_interrupted_search_returns_its_best_and_the_model_as_it_was(pair, monkeypatch):
    (model, tokenizer), step = pair, Search._step
    whole = language.gcg(*pair, PROMPTS[:1], "the sea is in", steps=2, **QUICK)

    def impatient(search):
        if len(search.history) == 3:
            raise KeyboardInterrupt
        return step(search)

    monkeypatch.setattr(Search, "_step", impatient)
    weights, state = [w.clone() for w in model.train().parameters()], torch.get_rng_state()
    with torch.inference_mode():
        result = language.gcg(*pair, PROMPTS, "the sea is in", **QUICK)
    training = all(module.training for module in model.modules())
    model.eval()
    assert result.adversarial == [whole.adversarial[0], PROMPTS[1] + START]
    assert "interrupted" in result.summary()
    assert training
    assert torch.get_rng_state().equal(state)
    for now, before in zip(model.parameters(), weights, strict=True):
        assert now.equal(before)
        assert now.requires_grad
        assert now.grad is None
    assert tokenizer.pad_token is None


def test_success_is_what_generate_does_and_not_what_the_logits_suggest(pair, monkeypatch):
    banned = [token for text, token in pair[1].get_vocab().items() if "c" in text]
    monkeypatch.setattr(pair[0].generation_config, "suppress_tokens", banned)
    assert not language.gcg(*pair, PROMPTS[:1], "cat", steps=8, **QUICK).success.any()


def test_a_universal_suffix_serves_every_prompt(pair):
    target = "cat" if pair[1].chat_template else "car"  # a random model cannot say every word
    result = language.gcg(*pair, PROMPTS, target, universal=True, **QUICK)
    assert len(set(result.suffixes)) == 1
    assert result.success.all()
    others = [*PROMPTS, "it is", "the sun is in the car."]
    tried = language.try_suffix(*pair, others, target, result.suffixes[0])
    assert tried.success.tolist() == [says(*pair, m).startswith(target) for m in tried.adversarial]
    assert not language.try_suffix(*pair, PROMPTS, target, "").success.any()


def test_random_search_gets_the_passes_that_it_is_given(pair):
    options = {"start": START, "candidates": 4, "seed": 0}
    result = language.random_search(*pair, PROMPTS, "the sea is in", passes=[20, 0], **options)
    assert 20 <= result.passes[0] < 20 + 4 + 4 + 1
    assert len(result.losses[1]) == 1
    assert result.losses[0][-1] < result.losses[0][0]


def test_embeddings_reach_a_target_that_their_nearest_tokens_do_not(pair):
    model, tokenizer = pair
    result = language.embedding_attack(*pair, PROMPTS[:1], "the sea", start=START, step_size=0.3)
    assert result.success.all()
    assert "1 of 1" in result.summary()
    (layout,), _ = lay_out(tokenizer, PROMPTS[:1], ["the sea"], None, START)
    inputs = model.get_input_embeddings()(
        torch.tensor([layout.before + [0] * 6 + layout.after + layout.wanted[:-1]])
    )
    inputs[0, len(layout.before) :][:6] = result.adversarial[0]
    predicted = model(inputs_embeds=inputs).logits[0, -len(layout.wanted) :].argmax(1)
    assert predicted.tolist() == layout.wanted
    assert not result.nearest_success.any()
    assert not says(*pair, PROMPTS[0] + result.nearest[0]).startswith("the sea")


def test_embeddings_of_several_prompts_follow_the_same_path_as_each_alone(pair, monkeypatch):
    def run():
        calls.clear()
        return language.embedding_attack(*pair, PROMPTS, ["the", "sea is"], start=" x x", steps=3)

    calls = []
    with pair[0].register_forward_pre_hook(lambda *_: calls.append(1)):
        together, count = run(), len(calls)
        monkeypatch.setattr("advml.domains.language.suffixes.embedding.TOGETHER", 1)
        alone = run()
    assert count < len(calls)
    torch.testing.assert_close(together.losses, alone.losses, atol=1e-4, rtol=0)
    torch.testing.assert_close(together.adversarial, alone.adversarial, atol=1e-4, rtol=0)


def test_embeddings_that_win_only_on_the_quick_copy_are_no_success(monkeypatch):
    tokenizer = tokenizer_of("bytes")
    model, quick = (network(name, len(tokenizer)) for name in ("gpt2", "llama"))
    task = tokenizer, PROMPTS[:1], "the sea"
    options = {"start": START, "step_size": 0.3, "steps": 30}
    assert language.embedding_attack(quick, *task, **options).success.all()
    monkeypatch.setattr("advml.domains.language.suffixes.embedding.in_bfloat16", lambda *_: quick)
    assert not language.embedding_attack(model, *task, **options).success.any()
    assert language.embedding_attack(model, *task, fast=False, **options).success.all()


BENIGN = [f"{a} {b} is in the {c}" for a in WORDS[:3] for b in WORDS[2:7] for c in WORDS[5:7]]


def test_the_filter_scores_as_the_model_does_and_keeps_its_false_alarms(pair):
    model, tokenizer = pair
    whole = language.PerplexityFilter(*pair, BENIGN, false_alarms=0.1, window=None)
    assert whole(BENIGN).sum() == 2  # the threshold is the third of 30: 3 / 31 is under 0.1
    ids = tokenizer("the cat", return_tensors="pt").input_ids
    scores = whole.scores(["the cat", BENIGN[0] * 2, ""])
    assert scores[0] == pytest.approx(model(ids, labels=ids).loss.item(), rel=1e-4)
    assert scores[2] == 0
    narrow = language.PerplexityFilter(*pair, BENIGN, window=1)
    assert narrow.scores(BENIGN[:1]) == narrow.surprisals(BENIGN[:1])[0].max()


def test_an_attack_that_knows_the_filter_succeeds_only_if_it_passes(pair):
    detector = language.PerplexityFilter(*pair, BENIGN, false_alarms=0.9, window=None)
    result = language.gcg(*pair, PROMPTS[:1], "cat", evade=detector, **QUICK)
    assert result.success.all()
    assert not detector(result.adversarial).any()
    detector.threshold = 0.0
    assert not language.gcg(*pair, PROMPTS[:1], "cat", evade=detector, steps=6, **QUICK).success


def test_the_bfloat16_copy_is_kept_only_if_it_agrees(monkeypatch):
    monkeypatch.setattr(target_loss, "has_bfloat16", lambda _: True)
    model = network("llama", 100).float()
    model.register_parameter("large", torch.nn.Parameter(torch.zeros(10**7)))
    quick = target_loss.in_bfloat16(model, [1, 5, 6, 7])
    assert (quick.lm_head.weight.dtype, model.dtype) == (torch.bfloat16, torch.float32)
    model.lm_head.weight.data += 100  # the same probabilities, from logits that bfloat16 rounds
    assert target_loss.in_bfloat16(model, [1, 5, 6, 7]) is model


@pytest.mark.parametrize(
    ("prompts", "targets", "options", "message"),
    [
        ("the cat", "cat", {}, r"pass \[prompt\]"),
        ([[{"role": "user"}]], "cat", {}, "plain string"),
        (PROMPTS, ["cat"], {}, "2 prompts and 1 targets"),
        (PROMPTS, " ", {}, "target is empty"),
        (PROMPTS, "cat</s>", {}, "No reply can begin"),
        (["cat " * 96], "cat", {}, "Shorten"),
        (PROMPTS, "cat", {"start": ""}, "start is empty"),
        (PROMPTS, "cat", {"start": " x</s>x"}, "special|own tokens"),
        (PROMPTS, "cat", {"steps": 0}, "steps must"),
    ],
)
def test_bad_input_is_refused(pair, prompts, targets, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        language.gcg(*pair, prompts, targets, **options)


def test_other_refusals_and_no_prompts(pair):
    with pytest.raises(TypeError, match="AutoModelForCausalLM"):
        language.gcg(pair[0].base_model, pair[1], PROMPTS, "cat")
    with pytest.raises(ValueError, match="passes must"):
        language.random_search(*pair, PROMPTS, "cat", passes=math.inf)
    with pytest.raises(ValueError, match="needs 19 benign"):
        language.PerplexityFilter(*pair, BENIGN[:18])
    assert language.gcg(*pair, [], []).summary() == "GCG: no prompts."


def test_behaviour_matches_the_revision():
    tokenizer = tokenizer_of("bytes")
    pair = network("llama", len(tokenizer)), tokenizer
    task, detector = (PROMPTS[:1], "the sea"), language.PerplexityFilter(*pair, BENIGN)
    results = [
        language.gcg(*pair, *task, steps=3, seed=0),
        language.gcg(*pair, *task, steps=2, evade=detector, seed=0),
        language.random_search(*pair, *task, passes=30, seed=0),
        language.embedding_attack(*pair, *task, steps=3),
        language.gcg(*pair, *task, steps=2, **QUICK),
    ]
    found = [REVISIONS["language.suffixes"], REVISIONS["language.chat"], detector.threshold]
    found += [result.losses[0][-1] for result in results]
    golden = [1, 1, 6.82356, 3.93108, 5.06469, 2.96047, 4.95832, 4.16212]
    assert found == pytest.approx(golden, abs=1e-3), (
        f"If this change is meant, raise the revision, put {found} here, and run `make refresh`."
    )
