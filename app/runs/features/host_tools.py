"""Tools that wait for an answer from outside: the application's own, and `ask_user`."""

from app.agent.aliases import is_safe
from app.calls.built_in import ANSWER, Ask, BuiltIn, BuiltInOutcome, done
from app.calls.context import CallContext
from app.core.db.models import Owner
from app.core.deps import CoreServices
from app.core.errors import Invalid
from app.core.tasks import sliced
from app.llm.json_schema import UnusableSchema
from app.runs import tool_schemas
from app.runs.execution import Feature
from app.runs.schemas import Plan

_QUESTION = {
    "type": "object",
    "properties": {
        "question": {"type": "string", "minLength": 1},
        "choices": {"type": "array", "items": {"type": "string"}, "description": "The only answers allowed, if any."},
    },
    "required": ["question"],
}


class HostToolsFeature(Feature):
    @classmethod
    async def check(cls, services: CoreServices, owner: Owner, plan: Plan) -> None:
        names = [tool.name for tool in plan.host_tools]
        async for tool in sliced(plan.host_tools):
            if not is_safe(tool.name) or "__" in tool.name or names.count(tool.name) > 1:
                raise Invalid(
                    "invalid_host_tool",
                    f"Rename the host tool `{tool.name}`. Each needs a name of its own, of up to 64 letters, digits, "
                    "dashes and single underscores, that starts with a letter.",
                )
            await services.validator.check_schema(owner.user_id, tool.input_schema)
            try:
                await tool_schemas.fit(services.processes, owner.user_id, plan.model, tool.input_schema)
            except UnusableSchema as error:
                raise Invalid("invalid_host_tool", f"Fix the schema of `{tool.name}`. {error.reason}") from None

    async def set_up(self) -> None:
        add = self.execution.toolbox.add
        if self.plan.ask_user and self.plan.wait_seconds:
            description = (
                "Asks the user a question, and waits for the answer. Use it only when you cannot go on without."
            )
            add(BuiltIn("ask_user", description, _QUESTION, _ask_user))
        for tool in self.plan.host_tools:
            add(BuiltIn(tool.name, tool.description, tool.input_schema, _ask_host, tool.read_only, by_host=True))


async def _ask_user(context: CallContext) -> BuiltInOutcome:
    call = context.call
    if (reply := (call.answers or {}).get(ANSWER)) is None:
        choices = call.arguments.get("choices")
        answer = {"type": "string"} | ({"enum": choices} if choices else {})
        return Ask(
            call.arguments["question"], {"type": "object", "properties": {"answer": answer}, "required": ["answer"]}
        )
    if reply["action"] != "accept":
        return done("The user chose not to answer.", is_error=True)
    return done(reply["content"]["answer"], author="model" if call.arguments.get("choices") else "person")


async def _ask_host(context: CallContext) -> BuiltInOutcome:
    call = context.call
    if (reply := (call.answers or {}).get(ANSWER)) is None:
        return Ask(f"The application runs `{call.own_name}`.")
    if reply["action"] != "accept":
        return done("The application declined to run the tool.", is_error=True)
    return done(reply["content"], is_error=reply.get("is_error", False), ui=reply.get("ui"), author="outside")
