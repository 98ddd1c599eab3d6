"""Keeps a transcript's images within what one request may carry."""

from collections.abc import Sequence

from app.agent.results import fit_image
from app.agent.transcript import AssistantEntry, Entry, Image, Text, UserEntry

# Under Anthropic's 100 images and Gemini's 20 MB for a request.
MAX_IMAGES = 90
MAX_BASE64_CHARS = 16_000_000


def has_images(entries: Sequence[Entry]) -> bool:
    return any(isinstance(part, Image) for entry in entries for part in entry.content)


def fit_images(entries: Sequence[Entry], *, supported: bool) -> list[Entry]:
    """Keeps the newest images that fit, and leaves a note in place of each other one."""
    count = size = 0

    def fit(image: Image, *, verify: bool) -> Image | Text:
        nonlocal count, size
        if not supported:
            return Text(text="[An image was left out: this model does not read images.]")
        count += 1
        if count <= MAX_IMAGES and size <= MAX_BASE64_CHARS:
            fitted = fit_image(image.data, verify=verify)
            size += len(fitted.data) if isinstance(fitted, Image) else 0
            if size <= MAX_BASE64_CHARS:
                return fitted
        return Text(text="[An earlier image was left out to keep the request within the provider's limits.]")

    result = []
    for entry in reversed(entries):
        if not isinstance(entry, AssistantEntry):
            # A tool's images were verified when its result was rendered.
            verify = isinstance(entry, UserEntry)
            parts = [fit(part, verify=verify) if isinstance(part, Image) else part for part in reversed(entry.content)]
            entry = entry.model_copy(update={"content": parts[::-1]})
        result.append(entry)
    return result[::-1]
