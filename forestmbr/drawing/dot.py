"""A scene in Graphviz's DOT language. Each edge is a box of words, with lines to its nodes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from forestmbr.drawing.markup import dot_lines, phrase
from forestmbr.drawing.scene import Link, Scene

INK, CHOSEN, GREY = "#1d2733", "#e8710a", "#6b7683"
_LINE, _FAINT = "#8ba6c4", "#aab1ba"
_FONT = "Helvetica,Arial,sans-serif"
_NONE, _ALL = (248, 251, 254), (112, 171, 230)  # the fills for posteriors of 0 and 1
_DEAD_END = "discarded, dead end"
_FATES = {
    "discarded": ("#b3365f", "dashed"),
    "recombined": ("#12866b", "dotted"),
    _DEAD_END: (_FAINT, "dashed"),
}
_BOX_WIDTH, _CAPTION_WIDTH = 16, 110


def to_dot(scene: Scene) -> str:
    scene = _without_lead(scene)
    direction, gaps = ("LR", (0.14, 0.16)) if scene.is_lattice else ("BT", (0.18, 0.24))
    lines = [
        "digraph forest {",
        f"graph [rankdir={direction}, nodesep={gaps[0]}, ranksep={gaps[1]}, pad=0.2, "
        f'bgcolor=white, fontname="{_FONT}", fontsize=12, fontcolor="{INK}", labeljust=l];',
        f"label=<{_legend(scene)}>;",
        f'node [fontname="{_FONT}", fontsize=13, fontcolor="{INK}", width=0, height=0];',
        f'edge [fontname="{_FONT}", fontsize=9, fontcolor="{GREY}", arrowhead=none, '
        "arrowsize=0.6];",
        *_nodes(scene),
    ]
    # Marked links come first, which keeps them together in the layout.
    ranked = sorted(
        scene.links, key=lambda link: (not link.chosen, not link.viterbi, -link.posterior)
    )
    for number, link in enumerate(ranked):
        lines += _link(scene, link, f"e{number}")
    return "\n  ".join(lines) + "\n}\n"


def _without_lead(scene: Scene) -> Scene:
    """If a lattice opens with one empty arc, start where that ends."""
    openings = [link for link in scene.links if not link.tails]
    if not scene.is_lattice or len(openings) != 1 or openings[0].rhs or len(scene.links) == 1:
        return scene
    start = (openings[0].head,)
    links = [link for link in scene.links if link.tails]
    return replace(
        scene, links=[link._replace(rhs=link.rhs[link.rhs[:1] == start :]) for link in links]
    )


def _nodes(scene: Scene) -> Iterator[str]:
    continued = {tail for link in scene.links for tail in link.tails}
    for node, dead in {link.head: link.dead for link in scene.links}.items():
        if not scene.is_lattice:
            name = "<BR/>".join(dot_lines(scene.names[node], _BOX_WIDTH)) or " "
            look = (
                f'label=<{name}>, shape=ellipse, margin="0.04,0.02", fontsize=10, style=filled, '
                f'color="{GREY}", fillcolor="#f1f2f4", peripheries={1 + (node == scene.root)}'
            )
        elif node == scene.root:
            look = f'shape=point, width=0.1, height=0.1, peripheries=2, color="{INK}"'
        elif dead and node not in continued:
            continue
        else:
            look = f'shape=point, width=0.07, height=0.07, color="{_FAINT if dead else GREY}"'
        yield f"n{node} [{look}];"
    if scene.is_lattice and any(not link.tails for link in scene.links):
        yield f'start [shape=point, width=0.1, height=0.1, color="{INK}"];'


def _link(scene: Scene, link: Link, box: str) -> Iterator[str]:
    tails = [f"n{tail}" for tail in link.tails] or ["start"] * scene.is_lattice
    line, text = _line(link), _text(scene, link)
    end = ", arrowhead=normal" if link.label == "recombined" or not scene.is_lattice else ""
    if scene.is_lattice and not text and not link.dead:
        yield f"{tails[0]} -> n{link.head} [{line}{end}];"
        return
    yield f"{box} [{_box(link, text)}];"
    for number, tail in enumerate(tails, 1):
        label = f', label=" {number}"' if len(tails) > 1 else ""
        yield f"{tail} -> {box} [{line}{label}];"
    if not link.dead or any(link.head in other.tails for other in scene.links):
        yield f"{box} -> n{link.head} [{line}{end}];"


def _text(scene: Scene, link: Link) -> str:
    """The words. In a forest, [1] and [2] stand for the tails."""
    parts, tails = [], 0
    for is_word, run in groupby(link.rhs, lambda item: isinstance(item, str)):
        if is_word:
            parts.append(phrase(list(map(str, run)), scene.units))
        elif not scene.is_lattice:
            parts += [f"[{(tails := tails + 1)}]" for _ in run]
    return " ".join(parts)


def _line(link: Link) -> str:
    colour, style = _fate(link)
    width, weight = max(0.7 + 2.3 * min(link.posterior, 1), 1.6 * (style == "dotted")), 1
    if link.viterbi or link.chosen:
        colour = ":".join([INK] * link.viterbi + [CHOSEN] * link.chosen)
        width, weight = (1.9, 30) if link.viterbi and link.chosen else (2.4, 6)
    return f'color="{colour}", style={style}, penwidth={width:.1f}, weight={weight}'


def _box(link: Link, text: str) -> str:
    # A list's entries are whole sentences, which often differ only near their ends.
    columns = min(max(_BOX_WIDTH, len(text) // 3), _CAPTION_WIDTH)
    words = "<BR/>".join(dot_lines(text, columns)) or "ε"
    colour, style = _fate(link)
    if link.dead:
        return (
            f'label=<{words}>, shape=box, style="rounded,{style}", margin="0.06,0.03", '
            f'fontsize=11, fontcolor="{GREY}", color="{colour}"'
        )
    width = 2 if link.chosen or link.viterbi else 1.4 if style == "dotted" else 1
    colour = CHOSEN if link.chosen else INK if link.viterbi else colour
    posterior = "–".join(dict.fromkeys(map(_figure, (link.posterior, link.highest))))
    if link.system is not None:
        posterior += " · " + " ".join(dot_lines(link.system, _CAPTION_WIDTH))
    return (
        f'label=<{words}<BR/><FONT POINT-SIZE="9" COLOR="#3d4b5c">{posterior}</FONT>>, shape=box, '
        f'style="rounded,filled,{style}", margin="0.09,0.055", color="{colour}", '
        f'penwidth={width}, fillcolor="{_shade(link.posterior)}"'
    )


def _figure(posterior: float) -> str:
    return "&lt;.01" if 0 < posterior < 0.005 else f"{posterior:.2f}".lstrip("0")


def _shade(posterior: float) -> str:
    share = min(posterior, 1.0) ** 0.7  # most alternatives are unlikely, and should still differ
    mixed = (round(low + share * (high - low)) for low, high in zip(_NONE, _ALL, strict=True))
    return "#" + bytes(mixed).hex()


def _legend(scene: Scene) -> str:
    rows = []
    for name, text, colour in ("Viterbi", scene.viterbi, INK), (scene.rule, scene.chosen, CHOSEN):
        if text is not None:
            title = "MBR" if name == "mbr" else " ".join(dot_lines(name.capitalize(), _BOX_WIDTH))
            lines = "<BR/>".join(dot_lines(text, _CAPTION_WIDTH)) or "ε"
            rows.append(
                f'<TD ALIGN="LEFT" VALIGN="TOP"><FONT COLOR="{colour}">{title}</FONT></TD>'
                f'<TD ALIGN="LEFT" BALIGN="LEFT">{lines}</TD>'
            )
    if scene.links:
        rows.append(f'<TD COLSPAN="2" ALIGN="LEFT">{_key(scene)}</TD>')
    for note in scene.notes:
        lines = "<BR/>".join(dot_lines(note, _CAPTION_WIDTH))
        rows.append(f'<TD COLSPAN="2" ALIGN="LEFT" BALIGN="LEFT">{_small(lines)}</TD>')
    body = "".join(f"<TR>{row}</TR>" for row in ['<TD COLSPAN="2" HEIGHT="8"></TD>', *rows])
    return f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="3">{body}</TABLE>'


def _key(scene: Scene) -> str:
    """A line that explains the shades, and each kind of arc that occurs."""
    swatches = (_small("██", _shade(step / 5)) for step in range(6))
    parts = [_small("Posterior  0 "), *swatches, _small(" 1")]
    present = {_DEAD_END if link.dead else link.label for link in scene.links}
    for name, (colour, style) in _FATES.items():
        if name in present:
            stroke = "- - -" if style == "dashed" else "·····"
            parts.append(_small(f"        {stroke} {name}", GREY if name == _DEAD_END else colour))
    return "".join(parts)


def _small(markup: str, colour: str = GREY) -> str:
    return f'<FONT POINT-SIZE="10" COLOR="{colour}">{markup}</FONT>'


def _fate(link: Link) -> tuple[str, str]:
    """The colour and style of a link that is on no marked path."""
    return _FATES.get(_DEAD_END if link.dead else link.label or "", (_LINE, "solid"))
