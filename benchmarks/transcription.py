"""Whisper's consensus against its beam search on real speech, scored by NIST's sclite.

    apt-get install sctk pocketsphinx-testdata asterisk-core-sounds-{en,es,fr}{,-wav}
    python -m benchmarks.transcription FOLDER --language es

The folder keeps the beams and samples, so a second run needs no model. English is the development
set. The others' references lack many accents, so accents are not scored.
"""

import argparse
import gzip
import re
import shlex
import subprocess
import time
import unicodedata
from pathlib import Path

import numpy as np
import soundfile
from rapidfuzz.distance import Levenshtein
from scipy.stats import mannwhitneyu

import forestmbr as fm
from forestmbr.formats.output.lines import json_line
from forestmbr.nmt.clips import SECONDS
from forestmbr.nmt.loading import load_whisper
from forestmbr.nmt.spoken_words import bare, decide
from forestmbr.nmt.transcribing import Transcribing

MODEL, SAMPLES, LEAST_WORDS, RESAMPLES = "openai/whisper-tiny", 32, 6, 10_000
VOICES = {"en": "en_US_f_Allison", "es": "es_MX_f_Allison", "fr": "fr_CA_f_June"}


def clips(share, language="en"):
    """Return each file's words: the telephone prompts that have no digits, and LibriVox's."""
    folder, found = share / "pocketsphinx/test/data/librivox", {}
    read = (folder / "transcription").read_text() if language == "en" else ""
    for text, name in re.findall(r"<s> (.*) </s> \((.*)\)", read):
        found[folder / f"{name}.wav"] = text
    name = f"core-sounds-{language}"
    listing = (share / f"doc/asterisk-{name}/{name}.txt.gz").read_bytes()
    for name, text in re.findall(r"^([\w-]+): (.*)", gzip.decompress(listing).decode(), re.M):
        path = share / f"asterisk/sounds/{VOICES[language]}/{name}.wav"
        usable = path.exists() and soundfile.info(path).duration <= SECONDS
        if usable and len(text.split()) >= LEAST_WORDS and not re.search(r"[\d\[(<*#]", text):
            found[path] = text
    return {path: bare(text) for path, text in found.items()}


def unaccented(text):
    letters = unicodedata.normalize("NFD", text.replace("’", "'"))
    return "".join(each for each in letters if not unicodedata.combining(each))


def record(paths, folder, language):
    model, processor = load_whisper(MODEL, "cpu")
    for path in paths:
        if (folder / f"{path.stem}.samples").exists():
            continue
        start = time.process_time()
        (beam,) = fm.nmt.transcribe(model, processor, [path], language=language)
        middle = time.process_time()
        (drawn,) = fm.nmt.transcribe(model, processor, [path], language=language, samples=SAMPLES)
        print(
            f"{path.stem}: {middle - start:.2f} s, {time.process_time() - middle:.2f} s", flush=True
        )
        fm.nmt.write_histories([beam.history], folder / f"{path.stem}.beam")
        (folder / f"{path.stem}.samples").write_text(json_line(drawn.sample_record()))


def sclite(decisions, references, folder):
    """Return sclite's normalised cross entropy, and the right and wrong words' confidences."""
    # Each clip is one segment, so the words' times only have to be in order.
    stm = [f"c{n:04} 1 one 0 1000 {text}\n" for n, text in enumerate(references)]
    ctm = [
        f"c{n:04} 1 {place} 1 {word} {share:.6f}\n"
        for n, decision in enumerate(decisions)
        for place, (word, share) in enumerate(
            zip(unaccented(decision.text).split(), decision.confidences, strict=True)
        )
    ]
    (folder / "ref.stm").write_text("".join(stm))
    (folder / "hyp.ctm").write_text("".join(ctm))
    command = shlex.split("sctk sclite -r ref.stm stm -h hyp.ctm ctm -o sum sgml stdout")
    text = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    entropy = float(re.search(r"Sum/Avg.*\| *(\S+) *\|", text)[1])
    marks = re.findall(r'\b([CSI]),(?:"[^"]*")?,"[^"]*",[^,]*,([\d.]+)', text)
    assert len(marks) == len(ctm)
    right, wrong = ([float(c) for m, c in marks if (m == "C") == kind] for kind in (True, False))
    return entropy, right, wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--share", type=Path, default=Path("/usr/share"))
    parser.add_argument("--language", choices=VOICES, default="en")
    arguments = parser.parse_args()
    folder, texts = (
        arguments.folder / arguments.language,
        clips(arguments.share, arguments.language),
    )
    folder.mkdir(parents=True, exist_ok=True)
    references = list(map(unaccented, texts.values()))
    words = np.array([len(text.split()) for text in references])
    print(f"{len(texts)} clips, {words.sum()} words", flush=True)
    if not all((folder / f"{path.stem}.samples").exists() for path in texts):
        record(texts, folder, arguments.language)
    beams = [next(iter(fm.nmt.read_histories(folder / f"{path.stem}.beam"))) for path in texts]
    samples = [next(fm.read(folder / f"{path.stem}.samples", format="jsonl")) for path in texts]
    systems = {
        "--rule beam": (beams, {"rule": "beam"}),
        "the default": (beams, {}),
        f"--samples {SAMPLES}": (samples, {"samples": SAMPLES}),
    }
    draws = np.random.default_rng(0).multinomial(
        len(words), [1 / len(words)] * len(words), RESAMPLES
    )
    print("| | Errors | WER | Against the beam | NCE | ROC area | Wrong at 0.999 or more |")
    baseline = None
    for name, (evidence, options) in systems.items():
        decisions = [decide(each, Transcribing(bare=True, **options)) for each in evidence]
        pairs = zip(decisions, references, strict=True)
        errors = np.array(
            [Levenshtein.distance(unaccented(d.text).split(), text.split()) for d, text in pairs]
        )
        baseline = errors if baseline is None else baseline
        cells = []
        for counts in errors, errors - baseline:
            low, high = np.percentile(100 * (draws @ counts) / (draws @ words), [2.5, 97.5])
            cells.append(f"{100 * counts.sum() / words.sum():.2f} ({low:.2f} to {high:.2f})")
        entropy, right, wrong = sclite(decisions, references, folder)
        area = mannwhitneyu(right, wrong).statistic / len(right) / len(wrong)
        sure = f"{sum(share >= 0.999 for share in wrong)} of {len(wrong)}"
        print(
            f"| {name} | {errors.sum()} | {' | '.join(cells)} | {entropy} | {area:.2f} | {sure} |"
        )


if __name__ == "__main__":
    main()
