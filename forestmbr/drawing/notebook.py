"""How forests and decisions show themselves in a notebook."""

import html
from collections.abc import Sequence

from forestmbr.core.decision import Decision, Span
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.drawing.draw import draw
from forestmbr.drawing.fused import system_name
from forestmbr.drawing.markup import visible

_ROWS = 5
_COLOURS = "#e8710a", "#2a78c4", "#12866b", "#b3365f", "#7d5bbe", "#8a7a00"
_LEFT = 'style="text-align: left"'


def forest_html(forest: Forest) -> str:
    return _heading(forest) + _picture(forest, None)


def decision_html(decision: Decision) -> str:
    """The best few hypotheses and, if they came from a forest, the choice in its picture."""
    parts = [_heading(decision)]
    if decision.spans:
        parts.append(_spans_html(decision.spans))
    if best := decision.top(_ROWS):
        rows = (
            f'<tr><td>{gain:.4f}</td><td {_LEFT} dir="auto">{_escaped(text)}</td></tr>'
            for text, gain in best
        )
        parts += f"<table><tr><th>gain</th><th {_LEFT}>hypothesis</th></tr>", *rows, "</table>"
    if decision.derivation is not None:
        parts.append(_picture(decision.derivation.forest, decision))
    return "".join(parts)


def _spans_html(spans: Sequence[Span]) -> str:
    """The fused text, with each span underlined in its system's colour and named after it."""
    systems, parts = list(dict.fromkeys(span.system for span in spans)), []
    for text, system in spans:
        colour = _COLOURS[systems.index(system) % len(_COLOURS)]
        parts.append(
            f'<span style="border-bottom: 2px solid {colour}">{_escaped(text)}</span>'
            f'<sup style="color: {colour}">{_escaped(system_name(system))}</sup>'
        )
    return f'<p dir="auto" style="white-space: pre-wrap">{"".join(parts)}</p>'


def _heading(item: Forest | Decision) -> str:
    return f"<p><code>{_escaped(repr(item))}</code></p>"


def _picture(forest: Forest, decision: Decision | None) -> str:
    try:
        return draw(forest, chosen=decision)._repr_html_()
    except InputError as error:
        return f"<p><small>No picture: {_escaped(str(error))}</small></p>"


def _escaped(text: str) -> str:
    # Jupyter would typeset what stands between two dollar signs in one run of text.
    return html.escape(visible(text)).replace("$", "<span>$</span>")
