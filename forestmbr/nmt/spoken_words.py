"""Consensus on what was said: case and punctuation split no votes, and are put back after."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import regex
from rapidfuzz.distance import Levenshtein

from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision
from forestmbr.core.history import BeamHistory
from forestmbr.decoding.joinable import pruning_to_join
from forestmbr.decoding.rules.word_error import word_error
from forestmbr.inference.subwords import retokenized
from forestmbr.nmt.beam_rules import beam_choice
from forestmbr.nmt.extra_steps import length_neutral_lattice
from forestmbr.nmt.transcribing import Transcribing

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"(?:[^\s\p{{P}}{_UNSPACED}]|[%&#@])"
_WORD = regex.compile(rf"([{_UNSPACED}]|{_LETTER}+(?:['’.,:]{_LETTER}+)*)")


def spoken(text: str) -> list[str]:
    """Return a text's words in lower case or, of a script without spaces, its characters."""
    return [word.lower() for word in _WORD.findall(text)]


def bare(text: str) -> str:
    return " ".join(spoken(text))


def decide(evidence: BeamHistory | Candidates, how: Transcribing) -> Decision:
    """Choose a transcript, with a confidence for each of its runs between spaces."""
    if isinstance(evidence, Candidates):
        written, texts = evidence.texts, list(map(bare, evidence.texts))
        listed = Candidates(texts, counts=evidence.counts, units="tokens", id=evidence.id)
        decision = word_error(listed)
    else:
        written = evidence.candidates().texts
        scaled = length_neutral_lattice(evidence).scaled(1.0 if how.scale is None else how.scale)
        own = [bare(text) for text in written[:1]] if how.rule == "beam" else None
        decision = pruning_to_join(
            lambda kept: word_error(retokenized(kept, spoken), hypotheses=own), scaled
        )
    if how.rule == "beam":
        assert isinstance(evidence, BeamHistory)
        texts = list(map(bare, written) if how.bare else written)
        decision = replace(
            decision, rule="beam", hypotheses=texts, gains=beam_choice(evidence).gains
        )
    elif not how.bare:
        texts = [respelled(text.split(), written) for text in decision.hypotheses]
        decision = replace(decision, hypotheses=texts)
    shares = iter(decision.confidences or ())
    runs = (itertools.islice(shares, len(spoken(run))) for run in decision.text.split())
    return replace(decision, confidences=tuple(min(run, default=1.0) for run in runs))


def respelled(words: Sequence[str], written: Sequence[str]) -> str:
    """Give spoken words the case and punctuation of the nearest text. Those are best first."""
    nearest = min(written, key=lambda text: Levenshtein.distance(spoken(text), words))
    if spoken(nearest) == words:
        return nearest
    cases = {word.lower(): word for text in reversed(written) for word in _WORD.findall(text)}
    parts = _WORD.split(nearest)
    gaps, found = parts[:-1:2], parts[1::2]  # each word, and what stands before it
    for edit in reversed(list(Levenshtein.editops(spoken(nearest), words))):
        kind, old, new = edit.tag, edit.src_pos, edit.dest_pos
        if kind == "insert":
            gaps.insert(old, "")
            found.insert(old, "")
        if kind == "delete":
            del gaps[old], found[old]
        else:
            found[old] = cases.get(words[new], words[new])
    text = parts[0] * (len(parts) > 1) + "".join(found[:1])
    for before, gap, word in zip(found, gaps[1:], found[1:], strict=False):
        text += (gap if _WORD.findall(before + gap + word) == [before, word] else " ") + word
    return text + parts[-1] if found else ""
