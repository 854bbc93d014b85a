"""The shortcut for lines with the same feature names, against the general parser."""

from hypothesis import example, given
from hypothesis import strategies as st

from forestmbr.core.errors import InputError
from forestmbr.formats.lists.features import list_features
from forestmbr.formats.scan.feature_fields import parse_features

PARTS = st.sampled_from([" a={}", " a={}", " b= {} {}", " c: {}", " 1={}", "d=2={}", "\t", " {}"])
NUMBERS = st.sampled_from(["1", "-0.1", "2e-3", "-0"] * 6 + ["1e", "-", "nan", ".5", "1e999"])


def outcome(parse, fields):
    try:
        found = parse(fields, "line {}".format)
    except InputError as error:
        return str(error)
    columns = found.offsets, found.ids, found.values
    return found.names, [(each.dtype, each.tobytes()) for each in columns]


@st.composite
def lines(draw):
    templates = draw(st.lists(st.lists(PARTS, max_size=3).map("".join), min_size=1, max_size=2))
    chosen = draw(st.lists(st.sampled_from(templates), max_size=3))
    return [line.format(*(draw(NUMBERS) for _ in range(line.count("{}")))) for line in chosen]


@given(lines())
@example(["LM0= -30.25 TM0= -1 -2.5e-07 ", "LM0= -3 TM0= 4 5 "])
def test_the_shortcut_changes_no_value_and_no_error(fields):
    assert outcome(list_features, fields) == outcome(parse_features, fields)
