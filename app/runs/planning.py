"""Checks a request for a run, and fixes what the run keeps of it."""

import asyncio
from collections.abc import Iterable

from app.agent.results import clean_text, fit_image
from app.agent.transcript import Image, Text
from app.core import validation
from app.core.db.models import Owner
from app.core.errors import Invalid, TooLarge
from app.core.runtime import Runtime
from app.runs.harness import Feature
from app.runs.providers import Providers
from app.runs.schemas import AgentFields, Input, Plan, TextPart


async def check(rt: Runtime, owner: Owner, plan: Plan, features: Iterable[type[Feature]]) -> None:
    providers = rt.shared(Providers)
    limit_text(rt, plan.instructions)
    check_output(plan)
    for model in (plan.model, *plan.fallback_models):
        providers.choose(model)
        if plan.budget.cost_usd and not providers.prices.is_priced(model):
            raise Invalid(
                "unpriced_model",
                f"The price of `{model}` is unknown, so a cost budget cannot be kept. "
                "Give it a price in the operator's file, or use a budget in tokens.",
            )
    for feature in features:
        await feature.check(rt, owner, plan)


def check_output(fields: AgentFields) -> None:
    if fields.output_schema is None:
        return
    validation.check_schema(fields.output_schema)
    if any(tool.ends_turn for tool in fields.host_tools) or any(
        each.ends_turn for each in fields.tool_options.values()
    ):
        raise Invalid(
            "invalid_agent", "A tool that ends the turn leaves no answer to hold against `output_schema`. Drop one."
        )


async def read_input(rt: Runtime, given: Input) -> list[Text | Image]:
    parts = [TextPart(type="text", text=given)] if isinstance(given, str) else given
    limit_text(rt, "".join(part.text for part in parts if isinstance(part, TextPart)))
    content: list[Text | Image] = []
    for index, part in enumerate(parts):
        if isinstance(part, TextPart):
            content.append(Text(text=part.text))
        elif isinstance(image := await asyncio.to_thread(fit_image, part.data), Image):
            content.append(image)
        else:
            why = image.text.removeprefix("[An image was left out: ").removesuffix("]")
            raise Invalid("invalid_image", f"The image at `input[{index}]` cannot be used: {why}")
    return content


def limit_text(rt: Runtime, text: str) -> None:
    limit = rt.settings.max_body_bytes
    if len(clean_text(text).encode()) > limit:
        raise TooLarge(
            "body_too_large", f"The run's text is over {limit:,} bytes (DEPUTIZE_MAX_BODY_BYTES). Send less."
        )
