import pytest

from tests.providers import MODELS, Say
from tests.runs.helpers import WRITE, approve_first, said

SCHEMA = {"type": "object", "properties": {"count": {"type": "integer", "minimum": 1}}, "required": ["count"]}


@pytest.mark.parametrize("provider", MODELS)
async def test_an_answer_that_does_not_fit_is_repaired_and_both_passes_are_metered(user, model, provider):
    model.script(Say('{"count": 0}'), Say('Here:\n```json\n{"count": 2}\n```'))

    run = await user.run(model=MODELS[provider], output_schema=SCHEMA)

    assert (run["output"], run["usage"]["model_requests"], run["usage"]["output_tokens"]) == ({"count": 2}, 2, 40)
    assert model.requests[0].output_schema is not None
    assert "minimum" in said(model.requests[1])


async def test_repairs_are_counted_across_a_wait(user, notes, model):
    model.script(Say("Three."), WRITE, Say('{"count": NaN}'))

    run = await approve_first(user, await user.run(output_schema=SCHEMA))

    assert (run["status"], run["error"]["code"], run["output"]) == ("failed", "invalid_output", None)


@pytest.mark.parametrize("schema", [{"type": "nonsense"}, {"$ref": "other.json"}])
async def test_an_unusable_schema_is_refused(user, schema):
    assert (await user.post("/v1/runs", {"input": "Go.", "output_schema": schema}, expect=422))[
        "code"
    ] == "invalid_schema"
