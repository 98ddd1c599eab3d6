"""The checks of model providers that `deputize doctor` makes."""

import asyncio
import re
from contextlib import aclosing

from app.agent.prompt import ModelSettings, Prompt
from app.agent.transcript import Text, UserEntry
from app.cli.checks import Check
from app.core.config import Config
from app.core.errors import Invalid
from app.core.settings import Settings
from app.llm.errors import ModelError
from app.llm.providers import BUILT_IN, ModelProvider
from app.runs.providers import Providers

_NO_SUCH_MODEL = "deputize-doctor"
"""A provider checks the credentials before it looks for the model, so asking for this one costs nothing."""
_PROMPT = Prompt("", [UserEntry(content=[Text(text="Hi")])], (), ModelSettings(max_tokens=16))
_TIMEOUT_SECONDS = 60


async def check_providers(settings: Settings, config: Config) -> list[Check]:
    """The default model, then each cloud that is set up and each provider in the operator's file."""
    async with aclosing(Providers(settings, config)) as providers:
        directory = providers.directory
        asked = [
            each
            for each in directory.providers.values()
            if each.name in directory.sections
            or (each.is_cloud and (directory.is_wanted(each) or directory.is_set_up(each)))
        ]
        checks = await asyncio.gather(*(_check_provider(providers, each) for each in asked))
        return [_check_default(settings, providers), *checks]


def _check_default(settings: Settings, providers: Providers) -> Check:
    try:
        model = providers.choose(None)
    except Invalid as error:
        return Check("providers", "failed" if providers.default else "warning", error.detail)
    variables = dict.fromkeys(name for each in BUILT_IN.values() for name in each.key_variables)
    keyed = ", ".join(name for name in variables if settings.environ.get(name, "").strip()) or "none"
    found = f"The default model is {model}. Keys that are set: {keyed}."
    if not providers.prices.is_priced(model):
        fix = "It has no price, so its cost is unknown. Add one under [prices] in the DEPUTIZE_CONFIG file."
        return Check("providers", "warning", f"{found}\n{fix}")
    return Check("providers", "ok", found)


async def _check_provider(providers: Providers, provider: ModelProvider) -> Check:
    name, model = f"provider {provider.name}", f"{provider.name}:{_NO_SUCH_MODEL}"
    try:
        host = providers.directory.resolve(model).host
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await providers.models.stream(model, _PROMPT, lambda _: None)
    except Invalid as error:
        return Check(name, "failed", error.detail)
    except TimeoutError:
        return Check(name, "failed", f"{host} did not answer in {_TIMEOUT_SECONDS} s. Check the address.")
    except ModelError as error:
        if error.code not in ("unknown_model", "model_request_refused"):
            return Check(name, "warning" if error.is_busy else "failed", error.detail)
        if not re.search("model|deployment", error.quote, re.IGNORECASE):
            return Check(name, "warning", f"{host} answers, but not about a model: {error.quote!r}. Check the address.")
    deployments = (f"{provider.name}:{each}" for each in providers.directory.section(provider).models)
    found = f"{host} answers, and did not refuse the credentials."
    if unpriced := [each for each in deployments if not providers.prices.is_priced(each)]:
        fix = "Check its name in `models`, or add it under [prices]."
        return Check(name, "warning", f"{found}\nThere is no price for {', '.join(unpriced)}. {fix}")
    return Check(name, "ok", found)
