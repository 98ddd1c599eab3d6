"""Checks the plan and input of a new run, and fills the placeholders in its instructions."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from app.agent.results import clean_text, fit_image
from app.agent.transcript import Image, Text
from app.calls.access import Access
from app.core.db.models import Owner
from app.core.deps import CoreServices
from app.core.errors import Invalid, TooLarge
from app.core.settings import Settings
from app.runs.deps import RunServices
from app.runs.execution import Feature
from app.runs.schemas import AgentFields, Input, Plan, TextPart

_NAME = "[A-Za-z_][A-Za-z0-9_]*"
_NEAR_NAME = r"[^\W\d][\w\u0300-\u036f .-]{0,63}"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}|(?<!\{{)\{{({_NEAR_NAME})\}}")
"""Its groups are an escaped placeholder, a placeholder's name, and text such as `{order-id}` that looks like one."""
_MAX_NEAR_PLACEHOLDERS = 10


async def check(
    services: RunServices, access: Access, owner: Owner, plan: Plan, features: Iterable[type[Feature]]
) -> None:
    check_text_size(services.settings, plan.instructions)
    await check_output(services, owner.user_id, plan)
    for model in (plan.model, *plan.fallback_models):
        services.providers.choose(model, access.team_keys)
        check_price(services, model, plan)
    for feature in features:
        await feature.check(services, owner, plan)


def check_price(services: RunServices, model: str, fields: AgentFields) -> None:
    if fields.budget.cost_usd and not services.providers.prices.is_priced(model):
        raise Invalid(
            "unpriced_model",
            f"The price of `{model}` is unknown, so a cost budget cannot be kept. "
            "Give it a price in the operator's file, or use a budget in tokens.",
        )


async def check_output(services: RunServices, user_id: str | None, fields: AgentFields) -> None:
    if fields.output_schema is None:
        return
    await services.validator.check_schema(user_id, fields.output_schema)
    if any(tool.ends_turn for tool in fields.host_tools) or any(
        each.ends_turn for each in fields.tool_options.values()
    ):
        raise Invalid(
            "invalid_agent", "A tool that ends the turn leaves no answer to hold against `output_schema`. Drop one."
        )


async def read_input(services: CoreServices, user_id: str, given: Input) -> list[Text | Image]:
    parts = [TextPart(type="text", text=given)] if isinstance(given, str) else given
    check_text_size(services.settings, "".join(part.text for part in parts if isinstance(part, TextPart)))
    content: list[Text | Image] = []
    for index, part in enumerate(parts):
        if isinstance(part, TextPart):
            content.append(Text(text=part.text))
        elif isinstance(image := await services.processes.run(user_id, fit_image, part.data), Image):
            content.append(image)
        else:
            why = image.text.removeprefix("[An image was left out: ").removesuffix("]")
            raise Invalid("invalid_image", f"The image at `input[{index}]` cannot be used: {why}")
    return content


def check_text_size(settings: Settings, text: str) -> None:
    limit = settings.max_body_bytes
    if len(text) > limit or len(clean_text(text).encode()) > limit:
        raise TooLarge(
            "body_too_large", f"The run's text is over {limit:,} bytes (DEPUTIZE_MAX_BODY_BYTES). Send less."
        )


def placeholder_names(template: str) -> list[str]:
    return list(dict.fromkeys(match[2] for match in _PLACEHOLDER.finditer(template) if match[2]))


def near_placeholders(template: str) -> dict[str, str]:
    """The first few texts in braces that are no placeholders but look like them, each with a name that would be one."""
    names = dict.fromkeys(match[3] for match in _PLACEHOLDER.finditer(template) if match[3])
    return {name: _as_placeholder(name) for name in list(names)[:_MAX_NEAR_PLACEHOLDERS]}


def _as_placeholder(text: str) -> str:
    name = re.sub(r"[ .-]+", "_", unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().strip())
    return name if re.fullmatch(_NAME, name) else "name"


def fill_placeholders(template: str, variables: Mapping[str, str], *, limit: int) -> str:
    """Replaces `{name}` in one pass, so braces in a value stay text. `{{name}}` gives a literal `{name}`.

    Text such as `{order-id}` is replaced only if `variables` has it.
    """
    if missing := [name for name in placeholder_names(template) if name not in variables]:
        raise Invalid(
            "missing_variable",
            f"The instructions need {', '.join(f'`{name}`' for name in missing[:20])}. Give each in `variables`, "
            f"or write `{{{{{missing[0]}}}}}` in the instructions for the text itself.",
            names=missing[:20],
        )
    if sum(len(variables.get(match[2] or match[3], "")) for match in _PLACEHOLDER.finditer(template)) > limit:
        raise TooLarge(
            "body_too_large", f"Filled in, the instructions are over {limit:,} bytes. Send shorter variables."
        )
    return _PLACEHOLDER.sub(lambda match: match[1] or variables.get(match[2] or match[3], match[0]), template)
