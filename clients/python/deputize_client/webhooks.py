from collections.abc import Mapping

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

from deputize_client._response import parse_event
from deputize_client.errors import InvalidWebhook
from deputize_client.types import Event


def verify_webhook(body: bytes | str, headers: Mapping[str, str], secret: str) -> Event:
    """Returns the event, or raises `InvalidWebhook`. Give it the body as it arrived, before any parsing."""
    try:
        webhook = Webhook(secret.strip())
    except (EmptyWebhookSecretError, ValueError):
        raise ValueError("`secret` is not a webhook's secret, which starts with whsec_.") from None
    try:
        webhook.verify(body, dict(headers.items()), json_parse=False)
    except WebhookVerificationError as error:
        detail = f"{error}. Check the secret, this machine's clock, and that the body is exactly as it arrived."
        raise InvalidWebhook("invalid_webhook", detail) from None
    return parse_event(body)
