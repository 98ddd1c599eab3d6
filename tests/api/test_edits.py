import pytest

from tests.api.samples import Samples, respond

# For each object: a field, another editor's value for it, and ours.
EDITS = {
    "agents": ("description", "Theirs.", "Ours."),
    "memories": ("text", "Theirs.", "Ours."),
    "schedules": ("input", "Theirs.", "Ours."),
    "connections": ("name", "theirs", "ours"),
    "quotas": ("limit", "1000001", "1000002"),
    "webhooks": ("description", "Theirs.", "Ours."),
    "users": ("display_name", "Theirs", "Ours"),
}


@pytest.mark.parametrize("noun", EDITS)
async def test_an_edit_never_undoes_one_that_its_sender_has_not_seen(service, vendor, model, noun):
    model.respond = respond
    samples = Samples(service, vendor, None)
    sample = await samples.of("PATCH", f"/v1/{noun}/{{id}}")
    client = service.admin if sample.headers == service.admin.headers else samples.user
    path, (field, theirs, ours) = f"/v1/{noun}/{sample.path['id']}", EDITS[noun]
    opened = await client.get(path)
    await client.patch(path, {field: theirs})

    refused = await client.patch(path, {field: ours, "expected": {field: opened[field]}}, expect=409)

    assert (refused["code"], refused["current"]) == ("edit_conflict", {field: theirs})
    assert (await client.get(path))[field] == theirs
    for _ in range(2):
        assert (await client.patch(path, {field: ours, "expected": refused["current"]}))[field] == ours
    await client.delete(path)
