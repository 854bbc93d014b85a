"""Preference pairs, as TRL's trainers read them."""

from typing import TYPE_CHECKING, Any

from forestmbr.core.errors import InputError

if TYPE_CHECKING:
    from forestmbr.core.decision import Decision


def pair(decision: "Decision", prompt: Any, *, conversational: bool) -> dict[str, Any] | None:
    """Return the choice beside the worst other text, or None if no text is worse."""
    from forestmbr.core.decision import TIE

    if decision.empty:
        return None
    if prompt is None:
        raise InputError(
            "--pairs needs one prompt for each sentence; give --field source=NAME, --source FILE "
            "or, for a batch's results, --requests FILE"
        )
    worst = min(decision.top_indices(len(decision.gains)), key=decision.gains.item, default=None)
    if worst is None or decision.gains[worst] >= decision.gain - TIE:
        return None
    sides = {"chosen": decision.index or 0, "rejected": worst}
    texts: dict[str, Any] = {side: decision.hypotheses[index] for side, index in sides.items()}
    if conversational and isinstance(prompt, str):
        prompt = [{"role": "user", "content": prompt}]
    if not isinstance(prompt, str):
        texts = {side: [{"role": "assistant", "content": text}] for side, text in texts.items()}
    record = {"id": decision.id, "prompt": prompt, **texts}
    for side, index in sides.items():
        record |= {f"{side}_gain": float(decision.gains[index]), f"{side}_index": index}
    return record
