from app.core.errors import Invalid


class UnusableOperation(Exception):
    """Sets one operation aside. The message is the reason."""


def bad_document(detail: str) -> Invalid:
    return Invalid("invalid_openapi", detail)


def bad_argument(argument: str, problem: str) -> Invalid:
    return Invalid("invalid_arguments", f"`{argument}` {problem}.")
