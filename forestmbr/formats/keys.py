"""What names a sentence, so that several inputs can be joined on it."""

from typing import Literal, NamedTuple


class Key(NamedTuple):
    text: str
    kind: Literal["name", "file", "number"] = "name"
    """A file's name may be meant as none, and a number may only count the sentences."""

    @classmethod
    def of_id(cls, id: str, kind: Literal["name", "file"] = "name") -> "Key":
        """For a format whose ids may be positions."""
        return cls(id, "number" if id.isdecimal() else kind)
