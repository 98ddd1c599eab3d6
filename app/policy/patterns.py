"""Patterns for tool names. Only `*` is special, and it stands for any run of characters."""


def matches(pattern: str, name: str) -> bool:
    """`name` may itself be a pattern: the answer is then whether `pattern` matches all that it does."""
    first, *rest = pattern.split("*")
    if not rest:
        return pattern == name
    *middle, last = rest
    start, end = len(first), len(name) - len(last)
    if start > end or not name.startswith(first) or not name.endswith(last):
        return False
    for piece in middle:
        if (found := name.find(piece, start, end)) < 0:
            return False
        start = found + len(piece)
    return True


def matches_qualified(pattern: str, name: str) -> bool:
    """As `matches`, for CONNECTION.TOOL. Both split at their first dot, so `*.delete` is not `files.trash.delete`."""
    if "." not in pattern:
        return matches(pattern, name)
    connections, _, tools = pattern.partition(".")
    connection, dot, tool = name.partition(".")
    return matches(connections, connection) and matches(tools, tool) if dot else pattern == "*.*"
