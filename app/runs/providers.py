from app.core.config import Config, Price
from app.core.errors import Invalid, SetupError
from app.core.settings import Settings
from app.llm.client import CustomModel, ModelClient
from app.llm.prices import Prices


class Providers:
    """This process's models and their prices."""

    def __init__(self, settings: Settings, config: Config) -> None:
        self._custom: dict[str, CustomModel] = {}
        self._overrides = dict(config.prices)
        self.models = ModelClient(settings.environ, custom=self._custom)
        self.prices = Prices(self._overrides)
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

    def choose(self, named: str | None) -> str:
        model = named or self.default
        if model is None:
            raise Invalid(
                "provider_key_missing",
                "No model is set up. Set a provider's key, such as ANTHROPIC_API_KEY, OPENAI_API_KEY or "
                "GOOGLE_API_KEY, or name a local model in DEPUTIZE_DEFAULT_MODEL.",
            )
        self.models.check(model)
        return model

    async def aclose(self) -> None:
        await self.models.aclose()
