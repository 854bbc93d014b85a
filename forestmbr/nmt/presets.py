"""The rules of `translate`: each is a search by the model, and then a rule of the catalog.

Every rule of the catalog can decide on the beam's lattice. Those declared here have another
search or other defaults. This module is light, so that the command line can show them.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from forestmbr.core.errors import InputError, require
from forestmbr.core.kinds import Join
from forestmbr.core.options import Declarer, Option, check_fields, given, options_of, take
from forestmbr.decoding.catalog import RULES, Rule, all_options
from forestmbr.decoding.declaration import Declaration, declaration
from forestmbr.decoding.options import METRIC, SAMPLES, SEED, K
from forestmbr.formats.options import JOIN, SCALE, WORD_REWARD
from forestmbr.lm.options import Rescoring
from forestmbr.metrics.catalog import MetricLike
from forestmbr.nmt import defaults
from forestmbr.nmt.generation import WARPERS, check_generation, take_shaping

if TYPE_CHECKING:
    from forestmbr.nmt.translation import Batch, Translation

_WINDOW = 64  # batches whose sentences are sorted by length together
_BEAM = Option("The beam's size, B.", "N", least=1)
_EPSILON = Option(
    "The least probability of a token.",
    unset=f"{defaults.EPSILON}, or 0 with --temperature, --top-k or --top-p",
)
_LATTICE_OPTIONS = "k", "scale", "word_reward", "join", "samples", "rescore"
_PRESETS: dict[str, Declaration] = {}


def _preset(name: str) -> Callable[[Declarer], Declarer]:
    """Declare a function of a `Batch`. One named after a rule takes that rule's options too."""

    def declare(function: Declarer) -> Declarer:
        own = declaration(name, function)
        _PRESETS[name] = _merged(own, _lattice_rule(name)) if name in RULES else own
        return function

    return declare


def _merged(own: Declaration, base: Declaration) -> Declaration:
    options = {
        key: each
        for key, each in (dict(base.options) | dict(own.options)).items()
        if key != "device"
    }
    return own._replace(
        options=options, defaults={key: each.default for key, each in options.items()}
    )


def _lattice_rule(name: str) -> Declaration:
    own = declaration(name, _on_lattice)._replace(function=partial(_on_lattice, name))
    own = own._replace(options={**own.options, **options_of(Rescoring)})
    return _merged(own, RULES[name])


def _on_lattice(
    rule: str,
    batch: "Batch",
    *,
    beam: Annotated[int, _BEAM] = defaults.BEAM,
    scale: Annotated[float, SCALE] = 1.0,
    word_reward: Annotated[float, WORD_REWARD.but(help="Add this for every subword.")] = 0.0,
    join: Annotated[Join | None, JOIN] = None,
    **options: Any,
) -> "list[Translation]":
    """Decide on the recombined lattice, as `decode` does on stored histories."""
    from forestmbr.nmt.beam_rules import beam_lattice

    rescoring = Rescoring.taken(options)
    decide = batch.decider(rule, options)
    return batch.decided(
        beam, lambda history: decide(beam_lattice(history, scale, word_reward, join, rescoring))
    )


@_preset("beam")
def _beam(batch: "Batch", *, beam: Annotated[int, _BEAM] = defaults.BEAM) -> "list[Translation]":
    from forestmbr.nmt.beam_rules import beam_choice

    return batch.decided(beam, beam_choice)


@_preset("mbr")
def _mbr(
    batch: "Batch",
    *,
    beam: Annotated[int, _BEAM] = defaults.BEAM,
    metric: Annotated[MetricLike | None, METRIC.but(unset="add-one BLEU")] = None,
    **options: Any,
) -> "list[Translation]":
    """Rerank the finished hypotheses, as Shu and Nakayama do, unless an option is the lattice's."""
    if options.keys() & _LATTICE_OPTIONS:
        return _on_lattice("mbr", batch, beam=beam, metric=metric, **options)
    options = {"metric": metric or defaults.PAPER_METRIC, "weighting": "average"} | options
    decide = batch.decider("mbr", options)
    return batch.decided(beam, lambda history: decide(history.candidates()))


@_preset("consensus")
def _consensus(
    batch: "Batch",
    *,
    beam: Annotated[int, _BEAM] = defaults.BEAM,
    metric: Annotated[MetricLike, METRIC] = defaults.CONSENSUS_METRIC,
    k: Annotated[int, K.but(least=0)] = 0,
    **options: Any,
) -> "list[Translation]":
    """Choose among the finished hypotheses and the lattice's k best, against the lattice."""
    from forestmbr.nmt.beam_rules import lattice_consensus

    if options.get("search") == "forest":
        return _on_lattice("consensus", batch, beam=beam, metric=metric, k=k or None, **options)
    options.pop("search", None)
    options["rescoring"] = Rescoring.taken(options)
    return batch.decided(beam, partial(lattice_consensus, metric=metric, k=k, **options))


def _load_policy(policy: Any) -> Any:
    if not isinstance(policy, str | os.PathLike):
        return policy
    require("torch", extra="transformers")
    from forestmbr.nmt.policy import GaussianPolicy

    return GaussianPolicy.load(policy)


@_preset("later-stage")
def _later_stage(
    batch: "Batch",
    *,
    beam: Annotated[int, _BEAM] = defaults.BEAM,
    metric: Annotated[MetricLike, METRIC.but(unset="add-one BLEU")] = defaults.PAPER_METRIC,
    steps: Annotated[
        int | None, Option("The extra steps, T.", "N", unset="the line's words")
    ] = None,
    alpha: Annotated[float | None, Option("The risk's weight.", unset=str(defaults.ALPHA))] = None,
    beta: Annotated[
        float | None, Option("The length penalty's weight.", unset=str(defaults.BETA))
    ] = None,
    policy: Annotated[
        Any, Option("Let this policy set alpha and beta.", "FILE", loader=_load_policy)
    ] = None,
    evidence: Annotated[
        defaults.Evidence, Option("What the risk is measured against.")
    ] = "finished",
) -> "list[Translation]":
    weights = {"alpha": alpha, "beta": beta, "policy": policy}
    return batch.later_stage(beam, metric=metric, steps=steps, evidence=evidence, **weights)


@_preset("sampling")
def _sampling(
    batch: "Batch",
    *,
    metric: Annotated[MetricLike, METRIC] = "chrf",
    samples: Annotated[int, SAMPLES] = defaults.SAMPLES,
    epsilon: Annotated[float | None, _EPSILON] = None,
    temperature: Annotated[float | None, Option("Divide the logits by this.", "T")] = None,
    top_k: Annotated[int | None, Option("Draw from the K likeliest tokens.", "K")] = None,
    top_p: Annotated[
        float | None, Option("Draw from the likeliest tokens that add up to this probability.", "P")
    ] = None,
    seed: Annotated[int, SEED] = 0,
    **options: Any,
) -> "list[Translation]":
    """Draw samples, and choose among them by MBR, whose options for a list apply."""
    shaping = {"epsilon": epsilon, "temperature": temperature, "top_k": top_k, "top_p": top_p}
    options |= {"metric": metric, "seed": seed}
    return batch.sampled("mbr", options, samples=samples, seed=seed, **shaping)


_FOR_LISTS = {key: each for key, each in RULES["mbr"].options.items() if key != "k"}
_PRESETS["sampling"] = _merged(_PRESETS["sampling"], RULES["mbr"]._replace(options=_FOR_LISTS))


def translation_rules() -> dict[str, Declaration]:
    return {name: _lattice_rule(name) for name in RULES} | _PRESETS


@dataclass(frozen=True, kw_only=True)
class Prompting:
    """How sources become a model's inputs."""

    chat: Annotated[
        bool, Option("Apply the model's chat template, and keep answers of several lines.")
    ] = False
    system: Annotated[
        str | None, Option("Chat, with this system message where there is none.", "TEXT")
    ] = None
    prefix: Annotated[str, Option("Put this before each line.")] = ""
    suffix: Annotated[str, Option("Put this after each line.")] = ""
    source_lang: Annotated[str | None, Option("NLLB and the like: such as eng_Latn.", "CODE")] = (
        None
    )
    target_lang: Annotated[str | None, Option("NLLB and the like: such as deu_Latn.", "CODE")] = (
        None
    )
    batch_size: Annotated[
        int | None,
        Option(
            "Sentences in a batch.",
            "N",
            least=1,
            unset=f"{defaults.BATCH_ROWS} / B, or / the samples of a chat",
        ),
    ] = None
    max_new_tokens: Annotated[
        int | None, Option("The longest output.", "N", least=1, unset=str(defaults.MAX_NEW_TOKENS))
    ] = None

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True)
class Method:
    """All that `translate` is told, checked before a model is loaded."""

    rule: Rule
    prompting: Prompting
    generation: Mapping[str, Any]
    """What goes to ``model.generate``."""
    shaping: Mapping[str, Any]
    """Its options for sampling that have no flag, such as ``min_p``."""

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Method":
        rules, others = translation_rules(), dict(keywords)
        name, names = others.pop("rule", None) or defaults.RULE, all_options(rules.values()).keys()
        own = {key: others.pop(key, None) for key in sorted(names - WARPERS.keys())}
        if own["policy"] is not None and given({"alpha": own["alpha"], "beta": own["beta"]}):
            raise InputError(defaults.POLICY_CLASH)
        sampling = name in rules and "epsilon" in rules[name].options
        # With do_sample, transformers shapes the distribution itself, before epsilon applies.
        shapes = sampling and not others.get("do_sample")
        shaping = take_shaping(others, own["epsilon"]) if shapes else {}
        rule = Rule(name, own | {key: shaping.pop(key) for key in names & shaping.keys()}, rules)
        if not 0 <= (epsilon := rule.options.get("epsilon", 0)) <= 1:
            raise InputError(f"epsilon must be from 0 to 1, not {epsilon}")
        Rescoring.taken(dict(rule.options))  # refuses a missing file now
        prompting = Prompting(**take(others, Prompting))
        check_generation(others, sampling=sampling)
        return cls(rule, prompting, others, shaping)

    @property
    def samples(self) -> bool:
        return "epsilon" in self.rule.declaration(None).options

    @property
    def chats(self) -> bool:
        return self.prompting.chat or self.prompting.system is not None

    @property
    def beam(self) -> int:
        return int(self.rule.options.get("beam", defaults.BEAM))

    @property
    def batch_size(self) -> int:
        """How many sources go in a batch.

        A chat's long samples share few prefixes, so each takes a row's memory.
        """
        apart = self.chats and self.samples
        rows = int(self.rule.options.get("samples", defaults.SAMPLES)) if apart else self.beam
        return self.prompting.batch_size or max(1, defaults.BATCH_ROWS // rows)

    @property
    def window(self) -> int:
        """How many sources are sorted by length together."""
        return _WINDOW * self.batch_size

    def described(self) -> dict[str, Any]:
        return {
            "rule": self.rule.name,
            **self.rule.options,
            **asdict(self.prompting),
            "chat": self.chats or None,
            **self.generation,
            **self.shaping,
        }
