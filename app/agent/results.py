"""Turns whatever a tool returned into content that can be stored and that every provider accepts."""

import base64
import io
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from app.agent.transcript import Image, Text
from app.core.jsontext import LARGE_BYTES, LargeJson

if TYPE_CHECKING:
    from PIL import Image as Pillow

EMPTY = "[The tool returned nothing.]"
MAX_IMAGES = 8
# The tightest of the providers' limits: 2,000 pixels a side once a request holds many images, and 5 MB in base64.
MAX_IMAGE_EDGE = 2_000
MAX_IMAGE_BYTES = 3_500_000
_MAX_DECODED_PIXELS = 50_000_000
_PORTABLE_FORMATS = {"PNG": "image/png", "JPEG": "image/jpeg", "WEBP": "image/webp"}
_READABLE_FORMATS = (*_PORTABLE_FORMATS, "GIF", "BMP")
_MAX_COMPARED_CHARS = 4 * LARGE_BYTES
_PNG = b"\x89PNG\r\n\x1a\n"
_MAX_LEADING_CHUNKS = 1000
_ENVELOPE = frozenset({"_meta", "isError", "resultType", "structuredContent"})
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


@dataclass(frozen=True)
class Rendered:
    content: list[Text | Image]
    truncated: bool


@dataclass(frozen=True)
class _EncodedImage:
    """An image that has not been decoded yet."""

    data: str


def to_content(result: dict[str, Any], *, max_chars: int = 50_000) -> Rendered:
    """At most `max_chars` of the result's text, its first images, and a note of whatever was left out."""
    content: list[Text | Image] = []
    chars = pictures = 0
    for piece in _pieces(result):
        if isinstance(piece, _EncodedImage):
            pictures += 1
            if pictures <= MAX_IMAGES:
                _append(content, fit_image(piece.data))
            continue
        chars += bool(chars)  # The line break between two texts.
        shown = piece[: max(max_chars - chars, 0)]
        chars += len(piece)
        if shown.strip():
            _append(content, Text(text=clean_text(shown)))
    if chars > max_chars:
        _append(content, Text(text=f"[Truncated: showing the first {max_chars:,} of {chars:,} characters.]"))
    if pictures > MAX_IMAGES:
        _append(content, Text(text=f"[Truncated: showing the first {MAX_IMAGES} of {pictures:,} images.]"))
    return Rendered(content or [Text(text=EMPTY)], truncated=chars > max_chars or pictures > MAX_IMAGES)


def full_text(result: dict[str, Any]) -> str:
    """All of the result's text. What `to_content` shows of it is its start."""
    return clean_text("\n".join(piece for piece in _pieces(result) if isinstance(piece, str)))


def clean_text(text: str) -> str:
    """Replaces lone surrogates, which UTF-8 cannot hold, and NUL, which PostgreSQL cannot."""
    return _UNSTORABLE.sub("\ufffd", text)


def fit_image(data: str, *, verify: bool = True) -> Image | Text:
    """The base64 image under its true type and within every provider's limits, or a note that says why not.

    Without `verify`, an image whose header is in order passes undecoded.
    """
    from PIL import Image as Pillow

    raw = _without_damaged_png_chunks(_decode(data))
    if not raw:
        return Text(text="[An image was left out: its data is not valid base64.]")
    try:
        with Pillow.open(io.BytesIO(raw), formats=_READABLE_FORMATS) as image:
            if image.width * image.height > _MAX_DECODED_PIXELS:
                return Text(text=f"[An image was left out: {image.width} by {image.height} pixels is too large.]")
            media_type = _PORTABLE_FORMATS.get(image.format or "")
            animated = getattr(image, "is_animated", False)
            if not media_type or animated or max(image.size) > MAX_IMAGE_EDGE or len(raw) > MAX_IMAGE_BYTES:
                media_type, raw = _shrink(image)
            elif verify:
                image.load()
    except Exception:  # noqa: BLE001 - Decoders raise many unrelated types on damaged data.
        return Text(text="[An image was left out: it is damaged, too large, or not PNG, JPEG, WebP, GIF or BMP.]")
    return Image(media_type=media_type, data=base64.b64encode(raw).decode())


def _without_damaged_png_chunks(raw: bytes) -> bytes:
    """Browsers skip an optional PNG chunk whose checksum is wrong, so such files exist. Pillow refuses them."""
    if not raw.startswith(_PNG):
        return raw
    kept, at = [_PNG], len(_PNG)
    while at + 12 <= len(raw) and raw[at + 4 : at + 8] != b"IDAT" and len(kept) < _MAX_LEADING_CHUNKS:
        chunk = raw[at : at + 12 + int.from_bytes(raw[at : at + 4])]
        is_sound = chunk[4:5].isupper() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])
        kept.append(chunk if is_sound else b"")
        at += len(chunk)
    return b"".join([*kept, raw[at:]])


def _shrink(image: "Pillow.Image") -> tuple[str, bytes]:
    from PIL import Image as Pillow
    from PIL import ImageOps

    lossless = image.format != "JPEG"
    image.thumbnail((MAX_IMAGE_EDGE, MAX_IMAGE_EDGE))
    image = ImageOps.exif_transpose(image).convert("RGBA")
    if lossless:
        image.save(buffer := io.BytesIO(), "PNG", compress_level=3)
        if buffer.tell() <= MAX_IMAGE_BYTES:
            return "image/png", buffer.getvalue()
    flat = Pillow.new("RGB", image.size, "white")
    flat.paste(image, mask=image)
    flat.save(buffer := io.BytesIO(), "JPEG", quality=80)
    return "image/jpeg", buffer.getvalue()


def _append(content: list[Text | Image], part: Text | Image) -> None:
    if isinstance(part, Text) and content and isinstance(last := content[-1], Text):
        last.text = f"{last.text}\n{part.text}"
    else:
        content.append(part)


def _pieces(result: dict[str, Any]) -> Iterator[str | _EncodedImage]:
    blocks = result.get("content")
    if not isinstance(blocks, list):
        blocks = [blocks]
    texts = []
    for block in blocks:
        piece = _read_block(block)
        if isinstance(piece, _EncodedImage):
            yield piece
        elif piece.strip():
            texts.append(piece)
            yield piece
    structured = result.get("structuredContent")
    if structured is not None:
        if not any(_repeats(text, structured) for text in texts):
            yield _as_json(structured)
    elif "content" not in result:
        other = {key: value for key, value in result.items() if key not in _ENVELOPE}
        if other:
            yield _as_json(other)


def _repeats(text: str, structured: object) -> bool:
    """Servers usually send structured content a second time as text, and wrap a bare value as `result`."""
    if isinstance(structured, LargeJson) or len(text) > _MAX_COMPARED_CHARS:
        return False
    forms = [structured]
    if isinstance(structured, dict) and list(structured) == ["result"]:
        forms.append(structured["result"])
    try:
        return text in forms or json.loads(text) in forms
    except (ValueError, RecursionError):
        return False


def _read_block(block: object) -> str | _EncodedImage:
    match block:
        case {"annotations": {"audience": ["user"]}}:
            return ""
        case None | {"type": "text", "text": None}:
            return ""
        case str(text) | {"type": "text", "text": str(text)}:
            return text
        case {"type": "image" | "audio" as kind, "data": str(data), **rest}:
            return _read_binary(data, rest.get("mimeType"), is_image=kind == "image")
        case {"type": "resource", "resource": {"text": str(text), **rest}}:
            return f"[Resource {rest['uri']}]\n{text}" if isinstance(rest.get("uri"), str) else text
        case {"type": "resource", "resource": {"blob": str(data), **rest}}:
            return _read_binary(data, rest.get("mimeType"), uri=rest.get("uri"))
        case {"type": "resource_link", "uri": str(uri), **rest}:
            about = [rest.get(key) for key in ("name", "mimeType", "description")]
            return " | ".join([f"[Link to the resource {uri}]", *(item for item in about if isinstance(item, str))])
        case _:
            return _as_json(block)


def _read_binary(data: str, media_type: object, *, is_image: bool = False, uri: object = None) -> str | _EncodedImage:
    kind = media_type[:100].lower() if isinstance(media_type, str) else "unknown type"
    label = f"{uri} ({kind})" if isinstance(uri, str) else kind
    is_image = is_image or kind.startswith("image/")
    if is_image and data.lstrip().startswith("<"):
        return f"[Source of {label}]\n{data}"
    looks_like_markup = is_image and _decode(data[:64]).lstrip().startswith((b"<svg", b"<?xml"))
    if is_image and "svg" not in kind and not looks_like_markup:
        return _EncodedImage(data)
    raw = _decode(data)
    if raw and (looks_like_markup or re.search("^text/|json|xml|svg|yaml", kind)):
        return f"[Source of {label}]\n{raw.decode(errors='replace')}"
    return f"[Left out, since models cannot read it here: {label}, {len(raw):,} bytes.]"


def _decode(data: str) -> bytes:
    """Reads base64 in either alphabet, wrapped, unpadded or as a data URL. Anything else gives no bytes."""
    if data.startswith("data:"):
        data = data.partition(",")[2]
    data = "".join(data.split()).rstrip("=")
    try:
        return base64.b64decode(data + "=" * (-len(data) % 4), altchars=b"-_", validate=True)
    except ValueError:
        return b""


def _as_json(value: object) -> str:
    if isinstance(value, LargeJson):
        return value.text.decode()
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except (ValueError, RecursionError):
        return "[A value was left out: it cannot be written as JSON.]"
