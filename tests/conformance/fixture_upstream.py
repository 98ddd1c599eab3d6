"""The server behind the gateway, with the tools, resources and prompts that the suite's scenarios ask for by name."""

import asyncio
import json

from tests.vendor.context import NeedsInput, RpcError
from tests.vendor.tasks import TaskVendor

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
WAV = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA="
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}


def text(words):
    return {"type": "text", "text": words}


def embedded(uri, words="Embedded.", mime_type="text/plain"):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": mime_type, "text": words}}


def form(**fields):
    return {"type": "object", "properties": fields}


def titled(count):
    return [{"const": f"value{n}", "title": f"Choice {n}"} for n in range(1, count + 1)]


STRING, OPTIONS = {"type": "string"}, ["option1", "option2", "option3"]
FIXED = {
    "test_simple_text": {"content": [text("This is a simple text response for testing.")]},
    "test_image_content": {"content": [IMAGE]},
    "test_audio_content": {"content": [{"type": "audio", "data": WAV, "mimeType": "audio/wav"}]},
    "test_embedded_resource": {"content": [embedded("test://embedded-resource")]},
    "test_multiple_content_types": {"content": [text("Three kinds:"), IMAGE, embedded("test://mixed", "{}")]},
    "test_error_handling": {"content": [text("This tool always fails.")], "isError": True},
}
FORMS = {
    "test_elicitation": form(username=STRING, email=STRING) | {"required": ["username", "email"]},
    "test_streaming_elicitation": form(answer=STRING),
    "test_input_required_result_request_state": form(ok={"type": "boolean"}),
    "test_input_required_result_tampered_state": form(ok={"type": "boolean"}),
    "test_elicitation_sep1034_defaults": form(
        name=STRING | {"default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status=STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
    "test_elicitation_sep1330_enums": form(
        untitledSingle=STRING | {"enum": OPTIONS},
        titledSingle=STRING | {"oneOf": titled(3)},
        legacyEnum=STRING | {"enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        untitledMulti={"type": "array", "items": STRING | {"enum": OPTIONS}},
        titledMulti={"type": "array", "items": {"anyOf": titled(3)}},
    ),
}
PROMPTS = {
    "test_simple_prompt": lambda arguments: [text("A simple prompt.")],
    "test_prompt_with_arguments": lambda arguments: [text(f"arg1='{arguments['arg1']}', arg2='{arguments['arg2']}'")],
    "test_prompt_with_embedded_resource": lambda arguments: [embedded(arguments["resourceUri"]), text("Read it.")],
    "test_prompt_with_image": lambda arguments: [IMAGE, text("Describe it.")],
    "test_input_required_result_prompt": lambda arguments: [text("Thank you.")],
}
SAMPLING = {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}}
ROOTS = {"method": "roots/list", "params": {}}
DEPRECATED = {
    "test_input_required_result_sampling": {"capital_question": SAMPLING},
    "test_input_required_result_list_roots": {"client_roots": ROOTS},
    "test_input_required_result_multiple_inputs": {"greeting": SAMPLING, "client_roots": ROOTS},
    "test_input_required_result_capabilities": {"greeting": SAMPLING},
}


class Upstream(TaskVendor):
    def __init__(self, generation):
        super().__init__(generation=generation, list_changed=True)
        self.methods["prompts/get"] = self._get_prompt
        self.methods["resources/subscribe"] = lambda params, ctx: {}
        tools = {
            **{name: lambda arguments, ctx, result=result: result for name, result in FIXED.items()},
            **{name: _asking(schema) for name, schema in FORMS.items()},
            **{name: _requiring(requests) for name, requests in DEPRECATED.items()},
            "test_input_required_result_elicitation": _ask_for_a_name,
            "test_input_required_result_multi_round": _ask_twice,
            "test_tool_with_progress": _report_progress,
            "test_tool_with_logging": _log,
            "test_logging_tool": _log,
            "test_sampling": _need_sampling,
            "test_missing_capability": _need_sampling,
            "test_trigger_tool_change": self._add_a_tool,
            "test_trigger_prompt_change": self._add_a_prompt,
        }
        for name, handler in tools.items():
            self.add_tool(name, handler, description="A fixture.")
        self.add_tool("greet", lambda arguments, ctx: f"Hello, {arguments.get('name')}!", description="A fixture.")
        self.add_tool("test_tool_with_task", self._ask_and_start_task, description="A fixture.")
        for name, work in TASKS.items():
            self.add_task_tool(name, work, description="A fixture.")
        for name in ("build", "search"):
            self.remove_tool(name)
        for uri in ("test://static-text", "test://static-binary", "test://watched-resource"):
            self.add_resource(uri, "Some text.")
        self.add_template("test://template/{id}/data", lambda uri: json.dumps({"id": uri.split("/")[3]}))
        self.prompts |= {name: {"name": name, "description": "A fixture."} for name in PROMPTS}

    def _about(self):
        changing = {"prompts": {"listChanged": True}, "resources": {"subscribe": True}}
        return {"capabilities": super()._about()["capabilities"] | changing}

    def _read(self, params, ctx):
        if params["uri"] == "test://static-binary":
            return {"contents": [{"uri": params["uri"], "mimeType": "image/png", "blob": PNG}]}
        return super()._read(params, ctx)

    async def _get_prompt(self, params, ctx):
        if params["name"] == "test_input_required_result_prompt":
            await ctx.elicit("In what context?", form(context=STRING))
        parts = PROMPTS[params["name"]](params.get("arguments", {}))
        return {"messages": [{"role": "user", "content": part} for part in parts]}

    def _ask_and_start_task(self, arguments, ctx):
        said = _ask_for_a_name(arguments, ctx)

        async def repeat(job):
            job.finish(said)

        return self.start_job(arguments, ctx, repeat)

    def _add_a_tool(self, arguments, ctx):
        self.add_tool(f"added_{len(self.tools)}", lambda arguments, ctx: "", description="A fixture.")
        return "Added."

    def _add_a_prompt(self, arguments, ctx):
        name = f"added_{len(self.prompts)}"
        self.prompts[name] = {"name": name, "description": "A fixture."}
        for subscriber in self.subscribers:
            tag = {"io.modelcontextprotocol/subscriptionId": subscriber.id}
            subscriber.notify("notifications/prompts/list_changed", {"_meta": tag})
        return "Added."


async def _compute(job):
    await asyncio.sleep(job.arguments.get("seconds", 0))
    job.finish()


async def _fail(job):
    job.finish(FIXED["test_error_handling"])


async def _crash(job):
    job.end("failed", error={"code": -32603, "message": "The job crashed."})


async def _confirm(job):
    job.finish(f"Got {await job.ask('Delete it?', form(confirm={'type': 'boolean'}))}.")


async def _ask_two_at_once(job):
    answers = await asyncio.gather(job.ask("Name?", form(name=STRING)), job.ask("Sure?", form()))
    job.finish(f"Got {answers}.")


TASKS = {
    "slow_compute": _compute,
    "failing_job": _fail,
    "protocol_error_job": _crash,
    "confirm_delete": _confirm,
    "multi_input": _ask_two_at_once,
}


def _asking(schema):
    async def ask(arguments, ctx):
        return f"state-ok: {await ctx.elicit(arguments.get('message', 'Fill this in.'), schema)}"

    return ask


def _requiring(requests):
    def require(arguments, ctx):
        if not ctx.params.get("inputResponses", {}).keys() >= requests.keys():
            raise NeedsInput({"resultType": "input_required", "inputRequests": requests})
        return f"Got {ctx.params['inputResponses']}."

    return require


def _ask_for_a_name(arguments, ctx):
    question = {"method": "elicitation/create", "params": {"message": "Name?", "requestedSchema": form(name=STRING)}}
    return _requiring({"user_name": question})(arguments, ctx)


async def _ask_twice(arguments, ctx):
    return f"{await ctx.elicit('Name?', form(name=STRING))} {await ctx.elicit('Colour?', form(color=STRING))}"


async def _report_progress(arguments, ctx):
    for done in (0, 50, 100):
        await ctx.progress(done, 100)
        await asyncio.sleep(0.05)
    return "Done."


def _log(arguments, ctx):
    for words in ("Started.", "Working.", "Done."):
        ctx.notify("notifications/message", {"level": "info", "data": words})
    return "Logged."


def _need_sampling(arguments, ctx):
    raise RpcError(-32021, "This tool needs sampling.", {"requiredCapabilities": {"sampling": {}}})
