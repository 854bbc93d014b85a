import itertools
import warnings

import numpy as np
import pytest
import transformers as hf

import forestmbr as fm
from tests.nmt import tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*reached max_new_tokens")
SOURCES = [tiny.SOURCES[2], "", *tiny.SOURCES[:2], " \t"]


@pytest.mark.parametrize("family", ["t5", "marian", "gpt2"])
@pytest.mark.parametrize("rule", tiny.RULES)
def test_batched_equals_one_at_a_time_and_empty_lines_stay(family, rule):
    options = {"rule": rule, "max_new_tokens": 8, "prefix": "a "}
    together = fm.nmt.translate(*tiny.load(family), SOURCES, **options)
    assert [t.decision.id for t in together] == list("01234")
    assert together[1].text == together[4].text == next(fm.kbest(together[1].lattice)).text == ""
    for source, translation in zip(SOURCES, together, strict=True):
        (alone,) = fm.nmt.translate(*tiny.load(family), [source], **options)
        assert list(translation.decision.hypotheses) == list(alone.decision.hypotheses)
        assert translation.decision.gains == pytest.approx(alone.decision.gains, abs=1e-4)


@pytest.mark.parametrize("family", ["bart", "llama"])
@pytest.mark.parametrize("beam", [1, 4])
def test_the_rule_beam_is_generate(family, beam):
    model, tokenizer = tiny.load(family)
    inputs = tiny.encode(tokenizer, tiny.SOURCES)
    output = model.generate(**inputs, num_beams=beam, max_new_tokens=8)
    start = 0 if model.config.is_encoder_decoder else inputs.input_ids.shape[1]
    expected = tokenizer.batch_decode(output[:, start:], skip_special_tokens=True)
    found = fm.nmt.translate(
        model, tokenizer, tiny.SOURCES, rule="beam", beam=beam, max_new_tokens=8
    )
    assert [translation.text for translation in found] == [text.strip() for text in expected]


def test_a_beam_of_one_has_a_later_stage():
    options = {"rule": "later-stage", "beam": 1, "steps": 5, "max_new_tokens": 8}
    (translation,) = fm.nmt.translate(*tiny.load("marian"), ["a b"], **options)
    (plain,) = fm.nmt.translate(*tiny.load("marian"), ["a b"], **options | {"steps": 0})
    assert len(translation.history) == len(plain.history) + 5


def test_nllb_is_told_its_languages():
    pieces = ["<pad>", "</s>", "<unk>", "<s>", "▁", *"thendab.", "<mask>", "eng_Latn", "deu_Latn"]
    tokenizer = hf.NllbTokenizer(
        vocab={piece: number for number, piece in enumerate(pieces)},
        merges=[],
        additional_special_tokens=pieces[-2:],
    )
    model, seen = tiny.load("nllb")[0], []
    options = {"source_lang": "deu_Latn", "target_lang": "eng_Latn", "max_new_tokens": 6}
    with model.get_encoder().register_forward_pre_hook(
        lambda _, __, inputs: seen.append(inputs["input_ids"][0, 0]), with_kwargs=True
    ):
        (found,) = fm.nmt.translate(model, tokenizer, ["the end"], rule="later-stage", **options)
    assert (seen, tokenizer.src_lang) == ([15], "eng_Latn")
    assert found.history.tokens[found.history.lengths == 1].tolist() == [14]
    assert not any("Latn" in word for word in found.lattice.words)
    with pytest.raises(fm.InputError, match="--target-lang"):
        fm.nmt.translate(model, tokenizer, ["a"])
    with pytest.raises(fm.InputError, match="no language 'de'"):
        fm.nmt.translate(model, tokenizer, ["a"], target_lang="de")


@pytest.mark.parametrize(("family", "words"), [("marian", 65), ("gpt2", 57)])
def test_a_long_input_is_reported(family, words):
    fm.nmt.translate(*tiny.load(family), ["a " * (words - 1)], max_new_tokens=8)
    with pytest.raises(fm.InputError, match=f"line 2: the input has {words} tokens"):
        fm.nmt.translate(*tiny.load(family), ["a", "a " * words], max_new_tokens=8)


@pytest.mark.parametrize("rule", tiny.RULES)
def test_an_output_that_never_ends_is_reported(rule):
    with pytest.warns(fm.InputWarning, match="line 1: the output reached max_new_tokens, 4"):
        fm.nmt.translate(*tiny.load("t5"), ["a"], rule=rule, max_new_tokens=4, suppress_tokens=[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "beam", "alpha": 1}, "belongs to later-stage"),
        ({"beam": 0}, "beam must be"),
        ({"target_lang": "de"}, "no language codes"),
        ({"rule": "sampling", "epsilon": -0.1}, "epsilon must be"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, message):
    with pytest.raises(fm.InputError, match=message):
        fm.nmt.translate(*tiny.load("t5"), ["a"], **options)


def test_a_policy_stands_in_for_fixed_weights():
    class Constant:
        def weights(self, states):
            return np.tile([9.0, -0.5], (len(states), 1))

    def searched(**options):
        options |= {"rule": "later-stage", "steps": 4, "max_new_tokens": 8}
        found = fm.nmt.translate(*tiny.load("t5"), tiny.SOURCES, **options)
        return [translation.history.parents.tolist() for translation in found]

    assert searched(policy=Constant()) == searched(alpha=9, beta=-0.5) != searched()
    with pytest.raises(fm.InputError, match="either it or them"):
        searched(policy=Constant(), alpha=1)


def test_the_warning_is_about_the_rules_own_choice():
    # Random weights differ between releases of transformers, so no single case is sure to tell.
    seen = set()
    cases = itertools.product(["t5", "marian"], ["mbr", "later-stage"], tiny.SOURCES, [3, 5, 8])
    for family, rule, source, limit in cases:
        with warnings.catch_warnings(record=True, action="always") as caught:
            (found,) = fm.nmt.translate(
                *tiny.load(family), [source], rule=rule, max_new_tokens=limit
            )
        history = found.history
        longest = np.flatnonzero(history.is_whole & (history.lengths == limit))
        is_cut = found.text in map(history.text, longest.tolist())
        assert any("is cut" in str(warning.message) for warning in caught) == is_cut
        seen.add((is_cut, history.candidates().lengths[0] == limit))
    assert seen & {(True, False), (False, True)}, "no rule's choice differed from the beam's"


@pytest.mark.parametrize("rule", ["mbr", "later-stage", "sampling"])
def test_a_metric_is_given_each_source(rule):
    seen = set()

    @fm.batched
    def metric(hypotheses, evidence, source):
        seen.add(source)
        return np.ones((len(hypotheses), len(evidence)))

    fm.nmt.translate(*tiny.load("t5"), tiny.SOURCES, rule=rule, metric=metric, max_new_tokens=5)
    assert seen == set(tiny.SOURCES)


def outputs_of(family, tokenizer, rule, **options):
    """Every whole hypothesis of each source, as tokens and as text."""
    model = tiny.load(family)[0]
    options |= {"steps": 6} if rule == "later-stage" else {}
    found = fm.nmt.translate(model, tokenizer, tiny.SOURCES, rule=rule, max_new_tokens=9, **options)
    return [
        (t.history.prefix(h), t.history.text(h))
        for t in found
        for h in np.flatnonzero(t.history.is_whole).tolist()
    ]


@pytest.mark.parametrize("rule", ["consensus", "later-stage"])
@pytest.mark.parametrize("beam", [1, 4])
@pytest.mark.parametrize("eos", [1, [1, 5]])
def test_a_decoder_only_output_ends_at_a_line_break(rule, beam, eos):
    pieces = [".\n" if piece == "'" else piece for piece in tiny.PIECES]
    tokenizer, line_break = tiny.tokenizer(left=True, pieces=pieces), pieces.index(".\n")
    options = {"beam": beam, "eos_token_id": eos, "sequence_bias": [[[line_break], 2.0]]}
    outputs = outputs_of("llama", tokenizer, rule, **options)
    assert any(tokens[-1] == line_break and len(tokens) < 9 for tokens, _ in outputs)
    for tokens, text in outputs:
        assert line_break not in tokens[:-1]
        assert text == tokenizer.decode(tokens, skip_special_tokens=True).strip()


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_the_later_stage_keeps_a_forced_first_token_and_several_ends(family):
    ends, options = {1, 5, 6}, {"forced_bos_token_id": 3, "eos_token_id": [1, 5, 6]}
    options["sequence_bias"] = [[[5], 1.5], [[6], 1.5]]
    searched, extended = (
        {tokens for tokens, _ in outputs_of(family, tiny.tokenizer(), rule, **options)}
        for rule in ("beam", "later-stage")
    )
    assert {tokens[-1] for tokens in extended - searched if len(tokens) < 9} - {1}
    for tokens in extended:
        assert tokens[0] == 3
        assert ends.isdisjoint(tokens[:-1])
        assert tokens[-1] in ends or len(tokens) == 9


@pytest.mark.parametrize("rule", ["later-stage", "sampling"])
def test_stopping_criteria_are_refused_where_they_would_be_ignored(rule):
    options = {"rule": rule, "stopping_criteria": [lambda ids, _: ids[:, -1] == 7]}
    with pytest.raises(fm.InputError, match="eos_token_id"):
        fm.nmt.translate(*tiny.load("marian"), ["a"], max_new_tokens=6, **options)
