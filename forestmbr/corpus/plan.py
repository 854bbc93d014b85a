"""What `decode`, `combine` and `tune` make of their arguments, before any sentence is read."""

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from forestmbr.core.errors import InputError, check_choice, warn
from forestmbr.core.options import given, options_of, shown, take
from forestmbr.corpus.evidence import Assembler, Sentence
from forestmbr.corpus.inputs import Input, Systems
from forestmbr.corpus.keyed_text import settle_flat_text
from forestmbr.corpus.lines import Layout, Lines, reference_files, with_lines
from forestmbr.corpus.options import AUTO, Corpus, Roles, Scoring, Timing, Working
from forestmbr.corpus.pairing import MAIN, Entry, Side, paired
from forestmbr.corpus.per_input import PerInput
from forestmbr.corpus.recordings import Recordings, are_ctm
from forestmbr.corpus.rescorer import Rescorer
from forestmbr.corpus.settings import fingerprint, for_plain_lines, inherited, signature, storable
from forestmbr.corpus.systems import system_names, weights_by_name
from forestmbr.decoding.catalog import RULES, Rule
from forestmbr.formats.lists.ctm import FINAL_WORDS
from forestmbr.formats.options import BESIDE, Options
from forestmbr.formats.pieces import Piece
from forestmbr.formats.read import checked_options
from forestmbr.formats.scan.source import file_name, is_regular
from forestmbr.formats.weights import weight_files


class Plan:
    """The inputs in their roles, the rule and the workers. Settings fill in what is not given."""

    def __init__(self, corpus: Corpus, keywords: Mapping[str, Any], *, combine: bool) -> None:
        options = given(keywords)
        settings, self.format = options.pop("settings", None), options.pop("format", None)
        stored = inherited(settings, options)
        if combine and not any(options.get(role) for role in ("hypotheses", "evidence", "mix")):
            stored = for_plain_lines(stored, rescored="rescore" in stored | options)
        options = stored | options
        self.of_ctm = combine and are_ctm(corpus, self.format)
        if self.of_ctm:
            options.setdefault("rule", "word-error")
        self.working, self.roles = Working(**take(options, Working)), Roles(**take(options, Roles))
        self.timing = Timing(**take(options, Timing))
        self.scoring, reading = Scoring(**take(options, Scoring)), take(options, Options)
        self._per_input = PerInput(reading, frozenset(stored))
        self.reading = checked_options(self.format, **reading, from_settings=frozenset(stored))
        self.rescorer = Rescorer.taken(options, self.reading)
        self.rule, self.combine = Rule(options.pop("rule", None), options), combine
        if self.rescorer and (weighting := options.get("weighting")) in ("uniform", "counts"):
            warn(f"--weighting {weighting} ignores scores, so --rescore does not weigh a list")

        source = None if self.roles.source is None else os.fspath(self.roles.source)
        references = [os.fspath(path) for path in self.scoring.references]
        self._lines = [Lines(source, self.roles.keys, "source")] if source else []
        self._lines += reference_files(references, self.roles.keys)
        self._inputs: dict[str, Input | Systems | Recordings] = {}
        self._settled = False
        own = self._open(corpus)
        names, reward = self._names(), self.reading.word_reward
        files = system_names(self.baselines) if combine else ()
        self.assemble = Assembler(
            own,
            self.roles.join,
            reward,
            names,
            self._weights(names),
            source,
            references,
            files,
            self.rescorer,
        )
        named = [settings, *weight_files(reading.get("weights")), *self.rule.all_files]
        named += self.rescorer.how.files if self.rescorer else []
        self.other_files = [os.fspath(p) for p in named if isinstance(p, str | os.PathLike)]
        """The files that are read once, at the start."""

    @property
    def main(self) -> Input | Systems | Recordings:
        return self._inputs[MAIN]

    @property
    def learns_weights(self) -> bool:
        """Whether the system weights are yet to be learned, by `weights.weighed`."""
        return isinstance(self.roles.system_weights, str)

    def uses_torch(self) -> bool:
        return self.rule.uses_torch() or bool(self.rescorer and self.rescorer.uses_torch)

    @property
    def expected_sources(self) -> list[str]:
        """The sources that some record should name. Stored weights may be for many others."""
        stored = "system_weights" in self.reading.from_settings
        return [] if stored or self.assemble.names else list(self.assemble.weights or ())

    @property
    def baselines(self) -> list[str]:
        """The names of `Case.baselines`."""
        return list(self.main.files or ()) if self.combine else ["viterbi"]

    @property
    def files(self) -> dict[str, Sequence[str] | None]:
        """The files that hold the sentences, by role. A role that is given as objects has None."""
        files: dict[str, Sequence[str] | None] = {
            role if role == MAIN else f"--{role}": each.files for role, each in self._inputs.items()
        }
        if self.combine:
            files |= {path: [path] * self.baselines.count(path) for path in files.pop(MAIN) or ()}
        files |= {each.name: [each.path] for each in self._lines}
        named = given({name: getattr(self.reading, name) for name in BESIDE})
        named |= self._per_input.tables | given({"segments": self.timing.segments})
        return files | {f"--{role}": [os.fspath(path)] for role, path in named.items()}

    @property
    def all_files(self) -> list[str]:
        return [*(path for paths in self.files.values() for path in paths or ()), *self.other_files]

    def settle_keys(self) -> Layout | None:
        """Find which texts have keys. Return where those of the main input's lines stand."""
        main = self.main
        if not self._settled:
            self._settled = True
            inputs = [each for each in self._inputs.values() if isinstance(each, Input)]
            beside = [*(main.lines if isinstance(main, Systems) else ()), *self._lines]
            settle_flat_text(inputs, beside, self.roles.keys)
        if isinstance(main, Systems):
            return main.layouts[0]
        return main.layout if isinstance(main, Input) else None

    def sentences(self) -> Iterator[Sentence]:
        return (sentence for sentence, _ in self.keyed_sentences())

    def keyed_sentences(self) -> Iterator[tuple[Sentence, Entry]]:
        """Join the inputs, in the order of the main one."""
        roles, keys = list(self._inputs), self.roles.keys
        self.settle_keys()
        joined = Side(MAIN, self.main.entries())
        for role in roles[1:]:
            stand_in = partial(Piece, role, "") if self.working.skip_bad else None
            other = Side(f"--{role}", self._inputs[role].entries(), stand_in=stand_in)
            joined = paired(joined, other, keys)
        for position, entry in enumerate(with_lines(joined, self._lines, keys)):
            pieces = dict(zip(roles, entry.values, strict=False))
            yield Sentence(position, pieces, entry.values[len(roles) :]), entry

    def options(self) -> dict[str, Any]:
        """Return every option that changes the answers, other than the inputs themselves."""
        weights: Any = self.assemble.weights
        if weights and not isinstance(self.roles.system_weights, Mapping):
            weights = list(weights.values())
        names = "join", "num_hypotheses", "num_evidence", "keys"
        roles = {name: getattr(self.roles, name) for name in names} | self._per_input.values
        own = {
            "rule": self.rule.name,
            "format": self.format,
            "system_weights": AUTO if self.learns_weights else weights,
        }
        own |= self.rescorer.how.values() if self.rescorer else {}
        return given(self.rule.options | self.reading.values() | roles | own)

    def identity(self) -> dict[str, Any]:
        """Return the settings that must not change before a run is resumed."""
        options = self.options() | self._model_digests
        options |= dict.fromkeys(BESIDE)  # their content counts, among the files
        options |= {"times": True} if self.timing.times else {}
        if not self.combine:
            return {"command": "decode", **options}
        own = {"command": "combine", "files": self.baselines, "systems": len(self.baselines)}
        unset = [
            name for name, each in options_of(Options).items() if options.get(name) == each.default
        ]
        return own | {"units": "text"} | {k: v for k, v in options.items() if k not in unset}

    def settings(self) -> dict[str, Any]:
        """Return those of the options that a settings file holds."""
        options, stored = self.options(), storable()
        if self.reading.logprobs is not None:  # then a run that forgets them is refused
            options.setdefault("kind", "derivations")
        return {name: value for name, value in options.items() if name in stored}

    def unstored(self) -> list[str]:
        """Return the given flags that describe the data, and so are not among the settings."""
        flags = ["--format"] if self.format else []
        for group in self.reading, self.roles:
            declared = options_of(type(group)).values()
            flags += [o.flag for o in declared if not o.stored and getattr(group, o.name)]
        return flags + ["--symbols"] * bool(self._per_input.tables)

    def signature(self, rule: str) -> str:
        """Return the options with the rule's defaults, and with digests in place of files."""
        declared = RULES[rule].options
        options: dict[str, Any] = {"rule": rule} | {
            k: None if each.default is None else shown(each.default) for k, each in declared.items()
        }
        options |= self.options() | self._model_digests
        if inspect.isroutine(options.get("metric")):
            options["metric"] = options["metric"].__name__
        tables = self._per_input.values.get("symbols", [self.reading.symbols])
        options["symbols"] = "".join(map(fingerprint, filter(None, tables))) or None
        options |= {key: getattr(self.reading, key) and "yes" for key in ("logprobs", "requests")}
        options["roles"] = [role.split()[0] for role in self._inputs if role != MAIN] or None
        options["systems"] = len(self.baselines) if self.combine else None
        idle = [name for name, option in declared.items() if not option.stored]
        return signature({name: value for name, value in options.items() if name not in idle})

    @cached_property
    def _model_digests(self) -> dict[str, str]:
        """The options that name a model's file, each with its digest. A model is hashed once."""
        models = {
            k: [p for p in paths if not p.endswith(".py")] for k, paths in self.rule.files.items()
        }
        return given({"rescore": self.rescorer and self.rescorer.described()}) | {
            k: shown(self.rule.options[k]) + "".join(map(fingerprint, paths))
            for k, paths in models.items()
            if paths
        }

    def _open(self, corpus: Corpus) -> dict[str, Options]:
        """Open each role's input, and return the options by which it is parsed."""
        roles = self.roles
        scored = self.reading if roles.join is None else replace(self.reading, word_reward=0.0)
        scored = self.rescorer.for_readers if self.rescorer else scored
        unscored = replace(scored, logprobs=None)
        unweighed = replace(unscored, kind=None)  # hypotheses are no distribution
        parts = {MAIN: (corpus, scored if roles.evidence is None else unweighed)}
        for role, other, size, own in (
            ("hypotheses", roles.hypotheses, roles.num_hypotheses, unweighed),
            ("evidence", roles.evidence, roles.num_evidence, scored),
        ):
            if other is not None:
                parts[role] = other, replace(own, num_candidates=size or own.num_candidates)
        parts |= {f"mix number {n}": (other, unscored) for n, other in enumerate(roles.mix, 1)}
        scored_roles = [role for role in parts if not (role == MAIN and self.combine)]
        for role, values in self._per_input.share_out(scored_roles).items():
            if self.rescorer and "scale" in values:
                scales = {**self.rescorer.scales, role: values.pop("scale")}
                self.rescorer = replace(self.rescorer, scales=scales)
            parts[role] = parts[role][0], replace(parts[role][1], **values)
        for role, (other, own) in parts.items():
            if role == MAIN and self.of_ctm:
                self._inputs[role] = Recordings(other)
            elif role == MAIN and self.combine:
                self._inputs[role] = Systems(other, self._lines, self.format, roles.keys)
            else:
                label, format = (role, self.format) if role == MAIN else (f"--{role}", None)
                self._inputs[role] = Input(label, other, format, own, strict=len(parts) == 1)
        if self.combine:
            self._refuse_idle_options(alone=len(parts) == 1)
        return {role: own for role, (_, own) in parts.items()}

    def _refuse_idle_options(self, *, alone: bool) -> None:
        """Refuse the reading options that would have no effect.

        Systems' lines have no format and no scores, so most options need another input.
        """
        if self.format not in (None, "text", "ctm"):
            raise InputError(
                f"--format {self.format} does not apply to the systems' files: they are text or ctm"
            )
        if self.of_ctm and self.reading.units not in (None, "tokens"):
            raise InputError(FINAL_WORDS)
        used = ("units", "scale", "word_reward") if self.rescorer else ("units",)
        kind = "CTM" if self.of_ctm else "plain lines"
        for name, option in options_of(Options).items():
            idle = self.roles.evidence is None if name == "logprobs" else alone and name not in used
            if idle and getattr(self.reading, name) != option.default:
                raise InputError(f"{option.flag} does not apply to the systems' {kind}")

    def _names(self) -> list[str]:
        """Name the inputs that are systems. A lone input is none, but its records may name some."""
        roles = [role for role in self._inputs if role.startswith("mix")]
        first = MAIN if self.roles.evidence is None else "evidence"
        lines = self.baselines if self.combine and first == MAIN else []
        if not lines and not roles:
            return []
        roles = roles if lines else [first, *roles]
        return system_names([*lines, *(self._inputs[role].name for role in roles)])

    def _weights(self, names: Sequence[str]) -> dict[str, float] | None:
        if (weights := self.roles.system_weights) is None:
            return None
        if self.rule.options.get("weighting") == "uniform":
            raise InputError("--weighting uniform would undo --system-weights; give only one")
        if not isinstance(weights, str):
            stored = "system_weights" in self.reading.from_settings
            return weights_by_name(weights, names, stored=stored)
        check_choice("system_weights, if a string,", weights, [AUTO])
        once = [f"an iterator for {r}" for r, each in self._inputs.items() if not each.repeatable]
        paths = (path for paths in self.files.values() for path in paths or ())
        once += [file_name(path) for path in paths if not is_regular(path)]
        if once:
            raise InputError(
                f"--system-weights auto needs files or lists that can be read again, not {once[0]}"
            )
        return {}
