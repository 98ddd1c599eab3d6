import json

from tests.rest_apis.api import notes_api


async def test_doctor_shows_the_operations_of_a_documents_url_or_file(offline):
    offline.export(DEPUTIZE_ALLOW_HOSTS="127.0.0.1")
    async with notes_api() as api:
        (offline.project / "notes.json").write_text(json.dumps(api.document))
        for target in ("notes.json", api.openapi, f"{api.origin}/spec"):
            lines = [line.split() for line in (await offline("doctor", target)).out.splitlines()]
            assert ["write", "write_note", "POST", "/notes"] in lines
        report = (await offline("doctor", "notes.json", "--operation", "account", "--json")).json
    assert [each["name"] for each in report["api"]["operations"]] == ["whoami"]
    assert api.requests == []
    assert "No such file" in (await offline("doctor", "missing.yaml", expect=1)).out
