import base64
import secrets

import pytest

from app.auth.models import IdempotencyRecord
from app.core.errors import SetupError, Unavailable
from app.core.sealing import Sealer, associated_data, key_id
from app.core.settings import Settings
from app.main import open_storage
from tests.support.databases import new_encryption_key

OLD, NEW = secrets.token_bytes(32), secrets.token_bytes(32)
BOUND_TO = associated_data("grants", "token", "row_1", "usr_1")


@pytest.mark.parametrize("secret", ["", "a token", "naïve \0 😀 v1.a.b"])
def test_a_secret_opens_and_never_seals_to_the_same_text(secret):
    sealer = Sealer([OLD])
    sealed = sealer.seal(secret, BOUND_TO)

    assert sealer.open(sealed, BOUND_TO) == secret
    assert sealed != sealer.seal(secret, BOUND_TO)


def test_a_value_in_the_first_stored_format_opens():
    assert (
        Sealer([bytes(32)]).open("v1.0003e9bba008.nvx2iHa5wj/bCBezctrTB/43Pv/D1RBlhoPJmAxntdNFzc4=", BOUND_TO)
        == "a token"
    )


def test_the_first_key_seals_and_all_open():
    both = Sealer([NEW, OLD])

    assert both.open(Sealer([OLD]).seal("old", BOUND_TO), BOUND_TO) == "old"
    assert Sealer([NEW]).open(both.seal("new", BOUND_TO), BOUND_TO) == "new"
    with pytest.raises(Unavailable, match=key_id(NEW)):
        Sealer([OLD]).open(both.seal("new", BOUND_TO), BOUND_TO)


@pytest.mark.parametrize("moved", [{"id": "row_2"}, {"user_id": "usr_2"}, {"user_id": None}])
def test_a_secret_copied_to_another_row_or_user_does_not_open(moved):
    sealer, row = Sealer([OLD]), IdempotencyRecord(id="row_1", user_id="usr_1", request_digest="", object_id="")
    sealer.put(row, "reply", "a token")

    with pytest.raises(Unavailable, match="changed or moved"):
        sealer.get(IdempotencyRecord(**row.model_dump() | moved), "reply")


def test_a_change_to_any_byte_is_noticed():
    sealer = Sealer([OLD])
    prefix, _, encoded = sealer.seal("a token", BOUND_TO).rpartition(".")
    for at in range(len(base64.b64decode(encoded))):
        body = bytearray(base64.b64decode(encoded))
        body[at] ^= 1
        with pytest.raises(Unavailable, match="changed or moved"):
            sealer.open(f"{prefix}.{base64.b64encode(body).decode()}", BOUND_TO)


async def namespace_of(folder):
    async with open_storage(Settings.load({"DEPUTIZE_DATA_DIR": str(folder)})) as services:
        return services.namespace


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "is missing"), ("", "is damaged"), ("half a key", "is damaged"), (new_encryption_key(), "do not fit")],
    ids=["missing", "empty", "damaged", "wrong"],
)
async def test_a_bad_key_file_stops_the_start_and_is_not_replaced(tmp_path, text, message):
    namespace, path = await namespace_of(tmp_path), tmp_path / "encryption.keys"
    assert path.stat().st_mode & 0o777 == 0o600
    good = path.read_text()
    path.unlink()
    if text is not None:
        path.write_text(text)

    with pytest.raises(SetupError, match=message):
        await namespace_of(tmp_path)

    assert (path.read_text() if path.exists() else None) == text
    path.write_bytes(good.replace("\n", "\r\n").encode("utf-16"))
    assert await namespace_of(tmp_path) == namespace
