"""Every error code that a page can meet has words in the console."""

import ast
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
SENTENCES = ROOT / "frontend/src/lib/error-sentences.ts"

# These, and their subclasses, take a code and then a message.
BASES = {"DeputizeError", "Problem", "UnknownName", "NotSent", "Lost", "OAuthSetupError", "ModelError", "Outage"}
# No page is their client.
OTHER_CLIENTS = ("cli", "gateway", "wrappers", "runs/agui")
ONLY_FOR_MODELS = """
    ambiguous_match empty_edit invalid_pattern no_match not_text past_the_end result_gone search_too_slow
"""
# The console never sends the requests that get these.
ONLY_FOR_PROGRAMS = """
    bad_signature client_gone cursor_lost invalid_group_by invalid_header invalid_host_tool invalid_http invalid_json
    invalid_payload not_a_host_tool operator_key_required payload_too_large service_key_required stale_step
    unknown_parameter user_required
"""
API_INSTRUCTION = re.compile(r"\b(GET|POST|PUT|PATCH|DELETE) /|Deputize-(User|Team)")


def last_name(node):
    return ast.unparse(node).rpartition(".")[2]


@cache
def messages_by_code():
    """The source text of each message that is given beside a literal code."""
    others = [ROOT / "app" / name for name in OTHER_CLIENTS]
    paths = [path for path in (ROOT / "app").rglob("*.py") if not any(map(path.is_relative_to, others))]
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text()))]
    classes = {node.name: set(map(last_name, node.bases)) for node in nodes if isinstance(node, ast.ClassDef)}
    errors = set(BASES)
    while more := {name for name, bases in classes.items() if bases & errors} - errors:
        errors |= more
    found = defaultdict(list)
    for node in nodes:
        if isinstance(node, ast.Call) and last_name(node.func) in errors:
            given = dict(zip(("code", "detail"), node.args, strict=False))
            given |= {each.arg: each.value for each in node.keywords}
            code = given.get("code")
            if "detail" in given and isinstance(code, ast.Constant) and re.fullmatch("[a-z_]+", str(code.value)):
                found[code.value].append(ast.unparse(given["detail"]))
    return found


def sentences_by_code():
    source = SENTENCES.read_text()
    found = dict(re.findall(r'^  (\w+):\s+"(.*)",$', source, re.MULTILINE))
    for sentence, codes in re.findall(r'\.\.\.same\(\s*"([^"]*)",\s*["`]([^"`]*)["`]', source):
        found |= dict.fromkeys(codes.split(), sentence)
    return found


def test_every_code_has_a_sentence():
    codes, exempt = messages_by_code().keys(), {*ONLY_FOR_MODELS.split(), *ONLY_FOR_PROGRAMS.split()}

    assert {"quota_exists", "edit_conflict", *exempt} <= codes
    assert sorted(codes - exempt - sentences_by_code().keys()) == [], f"Add these to {SENTENCES.name}."


def test_a_message_whose_fix_is_a_request_gets_another_fix():
    """The console drops such a sentence, which would leave the person nothing to do."""
    repeated = [code for code, sentence in sentences_by_code().items() if sentence == "{detail}"]

    assert [code for code in repeated if any(map(API_INSTRUCTION.search, messages_by_code().get(code, [])))] == []
