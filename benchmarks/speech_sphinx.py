"""Errors and confidences on a real recogniser's lattices and CTM, by sclite. Nothing is tuned.

    apt-get install sctk pocketsphinx-testdata asterisk-core-sounds-en{,-g722,-wav,-gsm}
    python -m benchmarks.speech_sphinx FOLDER

The three systems are PocketSphinx on three codings of the same telephone prompts. The folder keeps
their lattices and CTM, so a second run needs no recogniser.
"""

import argparse
import re
from pathlib import Path

import numpy as np
import soundfile
from G722 import G722
from pocketsphinx import Decoder
from scipy.signal import resample_poly

import forestmbr as fm
from benchmarks.speech import HEADER, ROVER, USUAL, sclite, side_by_side
from benchmarks.timing import report
from benchmarks.transcription import clips

CODINGS, RATE, FRAME = ("g722", "wav", "gsm"), 16_000, 0.01
FILLER = re.compile(r"[<\[+]")


def samples_of(path):
    if path.suffix == ".g722":
        return np.array(G722(RATE, 64_000).decode(path.read_bytes()), np.int16)
    raw = {"format": "RAW", "subtype": "GSM610", "samplerate": 8000, "channels": 1}
    with soundfile.SoundFile(path, **(raw if path.suffix == ".gsm" else {})) as sound:
        narrow = sound.read(sound.frames)
    return (resample_poly(narrow, 2, 1).clip(-1, 1) * 32767).astype(np.int16)


def recognise(paths, coding, folder):
    decoder, rows = Decoder(samprate=RATE, loglevel="ERROR"), []
    (folder / coding).mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(paths):
        decoder.start_utt()
        decoder.process_raw(samples_of(path.with_suffix(f".{coding}")).tobytes(), full_utt=True)
        decoder.end_utt()
        decoder.get_prob()  # computes the posteriors
        for each in decoder.seg():
            if not FILLER.match(each.word):
                start, end = each.start_frame * FRAME, (each.end_frame + 1) * FRAME
                word = each.word.partition("(")[0]  # without the pronunciation's number
                rows.append(f"c{number:03} 1 {start:.2f} {end - start:.2f} {word} {each.prob:f}\n")
        decoder.get_lattice().write_htk(str(folder / coding / f"c{number:03}.slf"))
    (folder / f"{coding}.ctm").write_text("".join(rows))


def lattice_rows(folder, coding):
    """Yield a row for each rule on one system's lattices, and for the recogniser's own CTM."""
    read = fm.read(folder / coding, weights={"posterior": 1})
    lattices = [fm.rewrite(each, lambda word: "" if FILLER.match(word) else word) for each in read]
    found = {}
    for rule in "word-error", "viterbi":
        fm.decode(lattices, rule=rule, times=True, jobs=1).write(folder / "out.ctm")
        found[f"`--rule {rule}`"] = sclite(folder / "out.ctm")
    found["PocketSphinx"] = sclite(folder / f"{coding}.ctm")
    return ([name, *each.cells(found["`--rule word-error`"])] for name, each in found.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--share", type=Path, default=Path("/usr/share"))
    arguments = parser.parse_args()
    folder, every = arguments.folder, clips(arguments.share)
    texts = {path: text for path, text in every.items() if path.with_suffix(".g722").exists()}
    print(f"{len(texts)} clips, {sum(len(text.split()) for text in texts.values())} words")
    paths = [folder / f"{coding}.ctm" for coding in CODINGS]
    for path in paths:
        if not path.exists():
            recognise(texts, path.stem, folder)
    segments = (f"c{n:03} 1 one 0 1000 {text}\n" for n, text in enumerate(texts.values()))
    (folder / "ref.stm").write_text("".join(segments))
    for coding in CODINGS:
        report(f"Lattices, {coding}", HEADER, lattice_rows(folder, coding))
    report("The three combined", HEADER, side_by_side(paths, [ROVER["simulated"], *USUAL]))


if __name__ == "__main__":
    main()
