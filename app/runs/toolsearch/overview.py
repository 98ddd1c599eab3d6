"""The short index that stands in for the definitions."""

from collections.abc import Mapping, Sequence

_MOST_CHARS = 2_400
_MOST_CONNECTIONS = 40


def overview(names: Mapping[str, Sequence[str]]) -> str:
    """A line for each connection, with as many of its tools' names as its share of the room allows."""
    listed = list(names)[:_MOST_CONNECTIONS]
    lines, room = {}, _MOST_CHARS
    # Short lines go first, and leave what they do not need to the long ones.
    for done, connection in enumerate(sorted(listed, key=lambda each: sum(map(len, names[each])))):
        lines[connection] = _line(connection, names[connection], room // (len(listed) - done))
        room -= len(lines[connection])
    others = [f"And {len(names) - len(listed)} more connections."] if len(names) > len(listed) else []
    return "\n".join([*(lines[connection] for connection in listed), *others])


def _line(connection: str, names: Sequence[str], room: int) -> str:
    head = f"{connection} ({len(names)}): "
    shown: list[str] = []
    room -= len(head)
    for name in names:
        if (room := room - len(name) - 2) < 0:
            return head + ", ".join([*shown, "..."])
        shown.append(name)
    return head + ", ".join(shown)
