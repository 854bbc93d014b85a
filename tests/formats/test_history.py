import json

import pytest

import forestmbr as fm
from tests.formats.examples import saved, scores_of

VERSION_1 = (
    '{"format":"forestmbr-history","version":1,"id":"7","beam":2,"units":"sentencepiece",'
    '"tidy_spaces":true,"length_penalty":1.0,"symbols":[[1,""],[5,"▁Grüß"],[6,"▁!"]],'
    '"parents":[-1,0,0,1],"tokens":[5,6,1,1],"fates":[0,0,3,2],"log_probs":[-0.5,-0.1,-3.0,0.0]}\n'
)


def test_version_1_reads_and_writes_back(tmp_path):
    path, copy = tmp_path / "a.jsonl", tmp_path / "b.jsonl"
    path.write_bytes(("\ufeff" + VERSION_1 + "\n").replace("\n", "\r\n").encode())
    fm.nmt.write_histories(fm.nmt.read_histories(path), copy)
    assert copy.read_text(encoding="utf-8") == VERSION_1
    (lattice,) = fm.read(path)
    assert [(d.text, d.score) for d in fm.kbest(lattice)] == [("Grüß!", -0.6), ("Grüß", -3.5)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":2', "version 2, and only"),
        ('"beam":2,', "", "lacks the field 'beam'"),
        ("[-1,0,0,1]", "[-1,0,0,9]", "hypothesis 3: unknown parent 9"),
        ("-3.0", '"x"', "not a beam history"),
        ("[-0.5,-0.1,-3.0,0.0]", "[[0,0],[0,NaN]]", "must be a flat array"),
        ("]}", "", "not a beam history"),
    ],
)
def test_a_damaged_line_is_named(tmp_path, old, new, message):
    path = tmp_path / "a.jsonl"
    path.write_text(VERSION_1 + VERSION_1.replace(old, new), encoding="utf-8")
    with pytest.raises(fm.InputError, match=f"a.jsonl, line 2: .*{message}"):
        list(fm.read(path))


def test_sockeye_dump(peer_data):
    path = peer_data / "samples/beam_history/sockeye.beams.json"
    records = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    for record, history, lattice in zip(
        records, fm.nmt.read_histories(path), fm.read(path), strict=True
    ):
        finished = history.candidates()
        assert -finished.scores == pytest.approx(record["scores"][-1])
        assert -finished.scores / finished.lengths == pytest.approx(record["normalized_scores"][-1])
        assert set(finished.texts) <= {path.text for path in fm.kbest(lattice)}
    assert [fm.viterbi(lattice).text for lattice in fm.read(path)][8] == "Creativity ."


def opennmt_py_dump(steps):
    """Note the scores as its beam does: at the next step, and also when the best slot ends."""
    rows, scores = [], None
    for step in steps:
        rows.append(scores)
        scores = [f"{score:4f}" for _, _, score in step]
        rows += [scores] * (step[0][0] == "</s>")
    tokens, parents = ([[slot[at] for slot in step] for step in steps] for at in (0, 1))
    dump = {"predicted_ids": [tokens], "beam_parent_ids": [parents], "scores": [rows[1:]]}
    return json.dumps(dump | {"log_probs": []})


def test_opennmt_py_repeats_and_omits_rows_of_scores(tmp_path):
    steps = [
        [("a", 0, -1), ("b", 0, -2)],
        [("</s>", 0, -1.5), ("c", 1, -2.5)],
        [("d", 1, -3), ("e", 0, -1e20)],
        [("</s>", 0, -4), ("f", 0, -5)],
    ]
    assert scores_of(*fm.read(saved(tmp_path, opennmt_py_dump(steps)))) == {"a": -1.5, "b c d": -4}
    with pytest.warns(fm.InputWarning, match="loses its last step"):
        assert scores_of(*fm.read(saved(tmp_path, opennmt_py_dump(steps[:3])))) == {"a": -1.5}
