from collections.abc import Collection

from app.agent.prompt import Tokens
from app.core.config import Config, Price
from app.core.errors import Invalid, SetupError
from app.core.outbound import Outbound
from app.core.settings import Settings
from app.llm.client import CustomModel, ModelClient
from app.llm.prices import Prices

_SMALLEST_WINDOW = 4096


class Providers:
    """This process's models and their prices."""

    def __init__(self, settings: Settings, config: Config, outbound: Outbound | None = None) -> None:
        self._custom: dict[str, CustomModel] = {}
        self._overrides = dict(config.prices)
        self.models = ModelClient(settings.environ, config.providers, outbound=outbound, custom=self._custom)
        self.directory = self.models.directory
        self.prices = Prices(self._overrides, config.providers)
        self.default = settings.default_model or self.models.default_model()

    def add_fallback(self, name: str, respond: CustomModel, price: Price) -> None:
        """Adds a built-in model, which is the default when no real one is set up."""
        self._custom[name] = respond
        self._overrides.setdefault(name, price)
        self.default = self.default or name

    def check_default(self) -> None:
        """Refuses an unknown model name. A missing key is allowed, since only the workers may have it."""
        try:
            if self.default:
                self.models.check(self.default)
        except Invalid as error:
            if error.code == "unknown_model":
                raise SetupError(f"DEPUTIZE_DEFAULT_MODEL: {error.detail}") from None

    def default_for(self, team_keys: Collection[str]) -> str | None:
        """`team_keys` names the providers that the user's team has its own key for."""
        theirs = (each for each in self.directory.providers.values() if each.default_model and each.name in team_keys)
        return self.default or next((f"{each.name}:{each.default_model}" for each in theirs), None)

    def choose(self, named: str | None, team_keys: Collection[str] = ()) -> str:
        model = named or self.default_for(team_keys)
        if model is None:
            raise Invalid(
                "provider_key_missing",
                "No model is set up. Set a provider's key, such as ANTHROPIC_API_KEY, OPENAI_API_KEY or "
                "GOOGLE_API_KEY, or name a local model in DEPUTIZE_DEFAULT_MODEL.",
            )
        self.models.check(model, needs_key=model.partition(":")[0] not in team_keys)
        return model

    def assumes_window(self, model: str, tokens: Tokens) -> bool:
        """Few compatible servers' models are listed, so theirs counts only once a request might not have fitted."""
        if model in self._custom or self.prices.context_window(model):
            return False
        return self.directory.split(model)[0].api != "openai-chat" or tokens.total > _SMALLEST_WINDOW

    async def aclose(self) -> None:
        await self.models.aclose()
