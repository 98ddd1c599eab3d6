import pytest

from app.core.config import load_config
from app.core.errors import SetupError
from app.core.settings import Settings, read_environment

SAVED_AS = ["utf-8", "utf-8-sig", "utf-16"]


@pytest.mark.parametrize("encoding", SAVED_AS)
def test_a_dotenv_saved_on_windows_works(tmp_path, monkeypatch, encoding):
    lines = ["DEPUTIZE_APP_NAME=Café ${HOME}", "# a comment", 'DEPUTIZE_ALLOW_HOSTS="a, b" ', "DEPUTIZE_RATE_LIMIT=1"]
    (tmp_path / ".env").write_bytes("\r\n".join(lines).encode(encoding))
    monkeypatch.setenv("DEPUTIZE_RATE_LIMIT", "2")

    settings = Settings.load(read_environment(tmp_path / ".env"))

    assert (settings.app_name, settings.allow_hosts, settings.rate_limit) == ("Café ${HOME}", ["a", "b"], 2)


@pytest.mark.parametrize(
    ("raw", "named"),
    [
        ("A=pässword\n# caf".encode() + b"\xe9\n", "byte 0xE9 at offset 17, on line 2"),
        ("A=pässword\n# caf".encode("utf-8-sig") + b"\xe9\n", "byte 0xE9 at offset 20, on line 2"),
        ("A=pässword".encode("cp1252"), "byte 0xE4 at offset 3, on line 1"),
        ("A=password".encode("utf-16-le"), "byte 0x00"),
        ("A=password".encode("utf-32"), "byte 0x00"),
    ],
)
@pytest.mark.parametrize("read", [read_environment, lambda path: load_config(path, {})])
def test_a_file_in_another_encoding_is_refused_with_its_name_and_the_byte(tmp_path, read, raw, named):
    (path := tmp_path / ".env").write_bytes(raw)
    with pytest.raises(SetupError, match=f"{named}. Save it as UTF-8") as raised:
        read(path)
    assert str(path) in str(raised.value)
    assert "ssword" not in str(raised.value).replace(str(path), "")


def test_only_the_given_variables_are_read_and_a_blank_one_is_unset(monkeypatch):
    monkeypatch.setenv("DEPUTIZE_RATE_LIMIT", "2")
    given = {"DEPUTIZE_MAX_TOOLS": " ", "DEPUTIZE_APP_NAME": " Acme ", "deputize_max_connections": "1"}
    settings = Settings.load(given | {"DEPUTIZE_ENVIRON": "x"})
    assert settings.model_dump(exclude={"environ"}) == Settings(app_name="Acme").model_dump(exclude={"environ"})
    assert settings.rate_limit == 6000


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DEPUTIZE_LEASE_SECONDS", "soon"),
        ("DEPUTIZE_ADMIN_KEY", "too-brief"),
        ("DEPUTIZE_ENCRYPTION_KEYS", "c2hvcnQ="),
        ("DEPUTIZE_DATABASE_URL", "mysql://u:hunter2@db/x"),
        ("DEPUTIZE_REDIS_URL", "localhost:6379"),
        ("DEPUTIZE_PUBLIC_URL", "example.com"),
    ],
)
def test_a_bad_value_is_named_but_not_shown(name, value):
    with pytest.raises(SetupError, match=name) as raised:
        Settings.load({name: value})
    assert value not in str(raised.value)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+asyncpg"])
def test_postgresql_needs_keys_that_replicas_can_share(scheme):
    with pytest.raises(SetupError, match="DEPUTIZE_ENCRYPTION_KEYS"):
        Settings.load({"DEPUTIZE_DATABASE_URL": f"{scheme}://db/deputize"})


@pytest.mark.parametrize("encoding", SAVED_AS)
def test_the_operators_file_works_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "deputize.toml"
    path.write_bytes('[prices."openai-chat:café"]\r\ninput = 1\r\noutput = 2\r\n'.encode(encoding))
    assert load_config(path, {}).prices["openai-chat:café"].output == 2


@pytest.mark.parametrize(
    ("text", "named"), [("[prices", "not valid TOML"), ("[prices.m]\ninput = 1", r"prices\.m\.output")]
)
def test_a_mistake_in_the_operators_file_is_located(tmp_path, text, named):
    (path := tmp_path / "deputize.toml").write_text(text)
    with pytest.raises(SetupError, match=named):
        load_config(path, {})
