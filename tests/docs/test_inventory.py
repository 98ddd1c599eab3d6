"""Fails for a code block that nothing checks. Run a new one in test_examples.py, and add its section here."""

import re
from collections import Counter

from tests.docs.pages import BLOCKS, ROOT
from tests.docs.test_examples import RULE_BLOCKS, SCHEMAS

CHECKED_BY = {
    "tests/cli/test_readme.py": {("README.md#Deputize", "python"): 1},
    "tests/cli/test_tutorial.py": {("tutorial.md", "python"): 2, ("tutorial.md", "sh"): 2},
    "tests/docs/test_examples.py": {
        ("ledger.md#Digests", "python"): 1,
        ("hooks.md#In Python", "python"): 1,
        ("hooks.md#Over HTTP", "json"): 1,
        ("sign-in.md", "python"): 1,
        ("webhooks.md", "python"): 1,
        ("wrappers.md", "python"): 2,
        ("wrappers.md", "json"): 1,
    },
    "tests/docs/test_references.py": {("gateway.md#Connect a client", "json"): 1},
    "tests/clients/test_frameworks.py": {("your-own-agent.md", "python"): 3},
    "tests/clients/test_package.py": {("clients.md", "python"): ..., ("clients.md#Python", "sh"): 1},
    "tests/clients/typescript/test_ai_sdk.py": {("your-own-agent.md", "ts"): 1},
    "tests/clients/typescript/test_client.py": {("clients.md#TypeScript", "ts"): ...},
    "tests/console/test_client_popup.py": {("clients.md#In a browser", "ts"): 1},
    "tests/runs/features/code_mode/test_programs.py": {("code-mode.md", "python"): 1},
    "tests/runs/features/context/test_transforms.py": {("context.md", "python"): 1, ("context.md", "markdown"): 1},
    "tests/runs/test_docs.py": {("agents.md", "python"): ..., ("agents.md", "js"): ...},
    "tests/teams/test_docs_page.py": {("teams.md", "python"): ...},
}
"""For each test file, how many blocks it takes from a page or section. With `...`, it takes all that are there."""

NOT_RUN = {
    ("architecture.md#Architecture", "text"): "A diagram",
    ("ledger.md#Hashes and signatures", "text"): "A formula. tests/ledger/test_canonical.py has it as code",
    ("embedding.md#The popup", "json"): "A browser's message. tests/console/test_user_pages.py compares a real one",
    ("data.md#PostgreSQL", "sh"): "pg_restore, which needs PostgreSQL. tests/accounts/test_backup.py restores a dump",
    ("clients.md#TypeScript", "sh"): "npm's commands. tests/clients/typescript/package.py packs the client",
    ("operations.md#A company's own certificate authority", "sh"): "It needs a company's certificate",
}
PRODUCT_NAME = re.compile(r"(?:^|[ /])(?:curl|deputize|make) |DEPUTIZE_", re.MULTILINE)


def has_general_check(block):
    """test_examples.py sends each curl request and rule. test_references.py checks TOML, commands and settings."""
    if block.language in ("sh", "console"):
        return bool(PRODUCT_NAME.search(block.code))
    return block.language == "toml" or block in RULE_BLOCKS or (block.language == "json" and str(block) in SCHEMAS)


def test_something_checks_every_code_block():
    listed = {key: count for places in CHECKED_BY.values() for key, count in places.items()} | dict.fromkeys(NOT_RUN, 1)
    found = Counter(
        (str(block) if (str(block), block.language) in listed else block.page, block.language)
        for block in BLOCKS
        if not has_general_check(block)
    )
    assert dict(found) == {key: found[key] if count is ... else count for key, count in listed.items()}


def test_each_listed_test_reads_its_page():
    for test, places in CHECKED_BY.items():
        for where, _ in places:
            assert where.partition("#")[0] in (ROOT / test).read_text(), test
