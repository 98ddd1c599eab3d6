"""Checks the links and names in the manual against the product."""

import json
import re
import subprocess
import tomllib

import pytest
from typer.main import get_command

from app.cli.main import build
from app.core.config import Config
from app.core.settings import PREFIX, Settings
from app.servers import directory
from tests.docs.pages import PAGES, ROOT, blocks, code

SETTING = re.compile(rf"^({PREFIX}\w+)=(\S+)$", re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def code_in(page):
    """Each line of its shell blocks, and each piece of inline code."""
    scripts = [block.code for language in ("sh", "console") for block in blocks(language, page.name)]
    return [*"".join(scripts).splitlines(), *re.findall(r"`([^`]+)`", prose_of(page))]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def shape(path):
    return re.sub(r"\{\w+\}", "{}", path)


def test_the_settings_page_lists_every_setting_and_no_other():
    listed = re.findall(rf"^\| `{PREFIX}(\w+)`", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert {name.lower() for name in listed} == set(Settings.model_fields) - {"environ"}


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", prose_of(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_command_and_option_that_is_shown_exists():
    root, shown = get_command(build()), [line for page in PAGES for line in code_in(page)]
    commands = [found[1].split() for line in shown if (found := re.search(r"(?:^|[ /])deputize ([a-z-][^#|]*)", line))]
    assert len(commands) > 20
    for words in commands:
        command = root
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            assert words[0] in command.commands, words
            command = command.commands[words.pop(0)]
        options = {"--help", *(name for parameter in command.params for name in parameter.opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= options, command.name


async def test_every_route_that_is_named_exists(admin):
    paths = (await admin.get("/openapi.json"))["paths"]
    served = {(method.upper(), shape(path)) for path, methods in paths.items() for method in methods}
    text = "\n".join(line for page in PAGES for line in code_in(page))
    named = {(method, shape(path)) for method, path in re.findall(r"\b([A-Z]+) (/v1/[\w/{}.-]+)", text)}
    assert len(named) > 40
    assert named - served == set()


async def test_every_body_field_that_is_shown_beside_a_route_exists(admin):
    document = await admin.get("/openapi.json")
    paths = {shape(path): methods for path, methods in document["paths"].items()}

    def fields_of(schema):
        if "$ref" in schema:
            return fields_of(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
        return set(schema.get("properties", ())).union(*map(fields_of, schema.get("anyOf", ())))

    text = "\n".join(line.replace("\n", " ") for page in PAGES for line in code_in(page))
    shown, unknown = re.findall(r"\b([A-Z]+) (/v1/[\w/{}.-]+) \{(.*)\}", text), []
    for method, path, body in shown:
        schema = paths[shape(path)][method.lower()]["requestBody"]["content"]["application/json"]["schema"]
        top_level = re.sub(r"\[.*?\]|\{.*?\}", "", body)
        names = re.findall(r'(?:^|, )"?(\w+)', top_level)
        unknown += [(path, name) for name in names if name not in fields_of(schema)]
    assert shown
    assert unknown == []


def test_every_setting_that_is_named_exists():
    of_the_clients = {"URL", "API_KEY", "USER"}
    known = {name.upper() for name in Settings.model_fields} | of_the_clients | {"BUILD_CONSOLE"}
    named = {name for page in PAGES for name in re.findall(rf"\b{PREFIX}(\w+)", page.read_text())}
    assert named - known == set()


@pytest.mark.parametrize("block", [each for each in blocks("sh") if SETTING.search(each.code)], ids=str)
def test_the_values_of_settings_are_valid(block):
    Settings.load(dict(SETTING.findall(block.code)))


def test_every_make_target_that_is_shown_exists():
    targets = re.findall(r"^([a-z-]+):.*## ", (ROOT / "Makefile").read_text(), re.MULTILINE)
    shown = [found[1] for page in PAGES for line in code_in(page) if (found := re.match(r"make ([a-z -]+)", line))]
    assert len(shown) > 20
    assert set(" ".join(shown).split()) - set(targets) == set()


def test_the_shell_blocks_parse():
    script = "".join(block.code for block in blocks("sh"))
    assert subprocess.run(["bash", "-n"], input=script, text=True, capture_output=True).stderr == ""


def test_the_stdio_clients_config_starts_a_real_command():
    [server] = json.loads(code("json", "gateway.md#Connect a client"))["mcpServers"].values()
    [name] = server["args"]
    assert (server["command"], name in get_command(build()).commands) == ("deputize", True)


def test_every_toml_example_is_a_valid_operators_file(tmp_path):
    examples = [block.code for block in blocks("toml")]
    environ = dict.fromkeys(re.findall(r"[A-Z_]+_SECRET", "".join(examples)), "c2VjcmV0" * 6)
    assert examples
    for at, example in enumerate(examples):
        if "docs_url" in example:
            (file := tmp_path / f"{at}.toml").write_text(example)
            assert directory.load(Settings.load({"DEPUTIZE_DIRECTORY": str(file)}))
            continue
        Config.model_validate(tomllib.loads(example), context={"environ": environ, "folder": ROOT})
