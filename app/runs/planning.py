"""Checks the plan and input of a new run, and fills the placeholders in its instructions."""

import re
from collections.abc import Iterable, Mapping

from app.agent.results import clean_text, fit_image
from app.agent.transcript import Image, Text
from app.core.db.models import Owner
from app.core.deps import CoreServices
from app.core.errors import Invalid, TooLarge
from app.core.settings import Settings
from app.runs.deps import RunServices
from app.runs.execution import Feature
from app.runs.schemas import AgentFields, Input, Plan, TextPart

_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_][A-Za-z0-9_]*\})\}|\{([A-Za-z_][A-Za-z0-9_]*)\}")


async def check(services: RunServices, owner: Owner, plan: Plan, features: Iterable[type[Feature]]) -> None:
    providers, access = services.providers, await services.access_cache.recent(owner.user_id)
    check_text_size(services.settings, plan.instructions)
    await check_output(services, owner.user_id, plan)
    for model in (plan.model, *plan.fallback_models):
        providers.choose(model, access.team_keys)
        if plan.budget.cost_usd and not providers.prices.is_priced(model):
            raise Invalid(
                "unpriced_model",
                f"The price of `{model}` is unknown, so a cost budget cannot be kept. "
                "Give it a price in the operator's file, or use a budget in tokens.",
            )
    for feature in features:
        await feature.check(services, owner, plan)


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


def fill_placeholders(template: str, variables: Mapping[str, str], *, limit: int) -> str:
    """Replaces `{name}` in one pass, so braces in a value stay text. `{{name}}` gives a literal `{name}`."""
    if missing := [name for name in placeholder_names(template) if name not in variables]:
        raise Invalid(
            "missing_variable",
            f"The instructions need {', '.join(f'`{name}`' for name in missing[:20])}. Give each in `variables`, "
            f"or write `{{{{{missing[0]}}}}}` in the instructions for the text itself.",
        )
    if sum(len(variables[match[2]]) for match in _PLACEHOLDER.finditer(template) if match[2]) > limit:
        raise TooLarge(
            "body_too_large", f"Filled in, the instructions are over {limit:,} bytes. Send shorter variables."
        )
    return _PLACEHOLDER.sub(lambda match: match[1] or variables[match[2]], template)
