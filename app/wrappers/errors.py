"""The errors of code generation."""

from app.core.errors import Invalid


class UnusableFile(Invalid):
    """A probe file, shapes file or generated module has content that cannot be used."""

    def __init__(self, detail: str) -> None:
        super().__init__("unusable_file", detail)
