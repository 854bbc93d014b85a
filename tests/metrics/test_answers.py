"""Finding a sample's answer."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.metrics.answers import boxed, extractor, last_number


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("6 times 7 is 42.", "42"),
        ("**42.00**", "42"),
        ("042", "42"),
        ("4200", "4200"),
        ("-0.0", "0"),
        ("It costs $1,234.50.", "1234.5"),
        (r"1{,}000\,000", "1000000"),
        ("1\u202f000", "1000"),
        ("Rs 12,34,567", "1234567"),
        ("1,2,3", "3"),
        ("12, 345", "345"),
        ("1,2345", "2345"),
        ("x=-3", "-3"),
        ("−3", "-3"),
        ("-$3", "-3"),
        ("$-3$", "-3"),
        ("5-3", "3"),
        ("(5)-3", "3"),
        ("- 3", "3"),
        ("so--3", "3"),
        ("COVID-19", "19"),
        ("about .5", "0.5"),
        ("wait...5", "5"),
        ("2.5e-3", "0.0025"),
        ("1E3", "1000"),
        ("6/8", "0.75"),
        ("-2/6", "-1/3"),
        ("-2 1/2", "-2.5"),
        ("Step 2 10/5", "2"),
        (r"-\dfrac{2}{6}", "-1/3"),
        (r"\frac{-1}{2}", "-0.5"),
        (r"2\frac12", "2.5"),
        ("1/0", "1/0"),
        ("25 m^2 of CO2 and x_1", "25"),
        (r"25\text{ cm}^{2}", "25"),
        ("__25__", "25"),
        ("12% of them", "12"),
        ("答案是４２。", "42"),
        ("9" * 60 + ".10", "9" * 60 + ".1"),
        ("9" * 5000, "9" * 5000),
        ("none", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_last_number(text, answer):
    assert last_number(text) == answer


@given(st.fractions(max_denominator=2000), st.integers(1, 9))
def test_a_number_keeps_its_value_and_has_one_spelling(value, factor):
    above, below = value.numerator * factor, value.denominator * factor
    found = last_number(f"Step 1. So it is {above:,}/{below}.")
    assert Fraction(found) == value
    assert found == last_number(found) == boxed(rf"\boxed{{\frac{{{above}}}{{{below}}}}}")


@given(st.lists(st.sampled_from([*"0123,./-e{} $\\", r"\frac", r"\boxed{", "{,}"])).map("".join))
def test_any_text_is_read(text):
    assert "" not in (last_number(text), boxed(text))


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (r"\boxed{1} or rather $\boxed{ 42.0 }$.", "42"),
        (r"\boxed{\frac{\sqrt{2}}{x^{2}}}", r"\frac{\sqrt{2}}{x^{2}}"),
        (r"\boxed{\dfrac{x + 1}{2}}", r"\frac{x+1}{2}"),
        (r"\boxed{\left\{ 1, 2 \right.}", r"\{1,2"),
        (r"\boxed{\$1,\!000}", "1000"),
        (r"\boxed{90^\circ}", "90"),
        (r"\boxed{1, 234}", "1, 234"),
        (r"\boxed{x + 234}", "x+234"),
        (r"\fbox{\text{New  York.}}", "New York"),
        (r"\boxed{\boxed{7}}", "7"),
        (r"} \boxed{7} \boxed{} \boxed{8", "7"),
        (r"\boxed{\frac{1}{2}", None),
        ("42", None),
    ],
)
def test_boxed(text, answer):
    assert boxed(text) == answer


@pytest.mark.parametrize(
    ("pattern", "text", "answer"),
    [
        ("Answer: (.*)", "Answer: Rome\nAnswer: Paris. \nAnswer: ", "Paris"),
        ("#### (.*)", "#### $1,000.0", "1000"),
        (r"\b[A-D]\b", "A cat picks (C)", "C"),
        (r"is (\w+)|(\w+) wins", "B wins", "B"),
        ("Answer: (.*)", "Paris", None),
    ],
)
def test_a_pattern(pattern, text, answer):
    assert extractor(pattern)(text) == answer


@pytest.mark.parametrize("wrong", ["last_number", "", "(", 3])
def test_a_wrong_way_to_extract_is_refused(wrong):
    with pytest.raises(fm.InputError, match="extract"):
        extractor(wrong)
