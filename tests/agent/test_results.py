import base64
import io
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image as Pillow

from app.agent.results import EMPTY, MAX_IMAGE_BYTES, MAX_IMAGES, fit_image, full_text, to_content
from app.agent.transcript import ENTRY, Image, Text, ToolEntry

SVG = '<svg xmlns="http://www.w3.org/2000/svg"><text>Q3</text></svg>'


def b64(data):
    return base64.b64encode(data).decode()


def encoded(image, file_format="PNG", **options):
    image.save(buffer := io.BytesIO(), file_format, **options)
    return buffer.getvalue()


def noise(edge):
    return Pillow.frombytes("RGB", (edge, edge), random.Random(0).randbytes(edge * edge * 3))


def text(value):
    return {"type": "text", "text": value}


def image(data, media_type="image/png"):
    return {"type": "image", "data": data, "mimeType": media_type}


def only(*blocks, **fields):
    [part] = to_content({"content": list(blocks), **fields}).content
    return part


def opened(part):
    return Pillow.open(io.BytesIO(base64.b64decode(part.data)))


PNG = b64(encoded(noise(32)))


def test_text_and_images_keep_their_order():
    rendered = to_content({"content": [text("a"), text("b"), image(PNG), text("c")]})

    assert rendered.content == [Text(text="a\nb"), Image(media_type="image/png", data=PNG), Text(text="c")]
    assert not rendered.truncated


@pytest.mark.parametrize("result", [{}, {"content": []}, {"content": None}, {"content": [text(" \n"), None]}])
def test_a_blank_result_says_so(result):
    assert to_content(result).content == [Text(text=EMPTY)]


def test_structured_content_is_shown_unless_the_text_repeats_it():
    assert only(structuredContent={"n": "é"}).text == '{"n": "é"}'
    assert only(text('{ "n": 1 }'), structuredContent={"n": 1}).text == '{ "n": 1 }'
    assert only(text("Hello"), structuredContent={"result": "Hello"}).text == "Hello"
    assert only(text("Found one."), structuredContent={"id": 7}).text == 'Found one.\n{"id": 7}'


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ({"type": "resource", "resource": {"uri": "file:///a", "text": "Body"}}, "[Resource file:///a]\nBody"),
        ({"type": "resource", "resource": {"blob": b64(b"a,b"), "mimeType": "text/csv"}}, "a,b"),
        ({"type": "resource", "resource": {"blob": b64(b"%PDF"), "mimeType": "application/pdf"}}, "pdf, 4 bytes"),
        ({"type": "resource_link", "uri": "app://1", "name": "Plan"}, "app://1] | Plan"),
        ({"type": "audio", "data": b64(b"RIFF"), "mimeType": "audio/wav"}, "audio/wav"),
        ({"type": "hologram", "value": 3}, '"value": 3'),
        ({"type": "text", "text": {"nested": 1}}, '"nested": 1'),
        ("bare text", "bare text"),
        (image(b64(SVG.encode()), "image/svg+xml"), SVG),
        (image(b64(SVG.encode())), SVG),
        (image(SVG, "image/svg+xml"), SVG),
        (image("not base64!"), "not valid base64"),
        (image(PNG[: len(PNG) // 8 * 4]), "damaged"),
        (text("a\ud800b\x00"), "a\ufffdb\ufffd"),
    ],
    ids=range(14),
)
def test_each_kind_of_content_becomes_text_or_a_note(block, expected):
    assert expected in only(block).text


def test_an_image_gets_its_true_type():
    jpeg = b64(encoded(noise(16), "JPEG"))

    assert only(image(jpeg, "image/png")) == Image(media_type="image/jpeg", data=jpeg)


@pytest.mark.parametrize(
    "data", [f"data:image/png;base64,{PNG}", f"{PNG[:70]}\r\n{PNG[70:]}".rstrip("=")], ids=range(2)
)
def test_loosely_written_base64_is_normalised(data):
    assert only(image(data)).data == PNG


def test_a_gif_becomes_a_png():
    part = only(image(b64(encoded(noise(16), "GIF")), "image/gif"))

    assert (part.media_type, opened(part).format) == ("image/png", "PNG")


def test_a_wide_image_is_scaled_down():
    assert opened(only(image(b64(encoded(Pillow.new("RGB", (9_000, 90))))))).size == (2_000, 20)


def test_a_heavy_image_is_compressed():
    part = only(image(b64(encoded(noise(1_200), compress_level=0))))

    assert opened(part).size == (1_200, 1_200)
    assert len(base64.b64decode(part.data)) <= MAX_IMAGE_BYTES


def test_an_image_too_large_to_decode_becomes_a_note():
    assert "8000 by 8000 pixels" in only(image(b64(encoded(Pillow.new("1", (8_000, 8_000)))))).text


def test_only_the_first_images_are_kept():
    rendered = to_content({"content": [image(PNG)] * 50})

    assert rendered.truncated
    assert len(rendered.content) == MAX_IMAGES + 1
    assert "of 50 images" in rendered.content[-1].text


def test_a_huge_result_shows_its_start_and_keeps_the_rest_readable():
    result = {"content": [text("head"), text("x" * 8_000_000), text("tail")]}

    rendered, whole = to_content(result, max_chars=100), full_text(result)

    assert rendered.truncated
    assert rendered.content == [
        Text(text=f"{whole[:100]}\n[Truncated: showing the first 100 of 8,000,010 characters.]")
    ]
    assert whole.endswith("x\ntail")


def test_a_result_of_exactly_the_limit_is_whole():
    assert not to_content({"content": [text("ab"), text("cd")]}, max_chars=5).truncated


KEYS = st.sampled_from(["content", "structuredContent", "type", "text", "data", "mimeType", "resource", "blob", "uri"])
LEAVES = st.sampled_from([None, 1, "", " ", "\ud800", "text", "image", "audio", "resource", "resource_link", PNG])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_json_gives_content_that_can_be_stored_and_is_not_blank(result):
    content = to_content(result, max_chars=40).content
    entry = ToolEntry(tool_call_id="call_1", name="tool", content=content)

    assert content
    assert all(part.text.strip() for part in content if isinstance(part, Text))
    assert ENTRY.validate_json(ENTRY.dump_json(entry)) == entry


def test_an_optional_png_chunk_with_a_bad_checksum_is_dropped():
    Pillow.new("RGB", (4, 4)).save(buffer := io.BytesIO(), "PNG")
    sound = buffer.getvalue()
    damaged = sound[:33] + b"\0\0\0\3tEXta\0b\0\0\0\0" + sound[33:]

    assert base64.b64decode(fit_image(base64.b64encode(damaged).decode()).data) == sound
