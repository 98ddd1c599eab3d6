"""One signed request to a webhook's endpoint."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from time import monotonic

import httpx2
import standardwebhooks

from app.core import jsontext
from app.core.errors import DeputizeError
from app.core.ids import now
from app.core.runtime import Runtime
from app.webhooks.models import Delivery, Webhook
from app.webhooks.schemas import DeliveryAttempt

TIMEOUT_SECONDS = 15

_LOGGED_BYTES = 500


@dataclass
class Outcome:
    attempt: DeliveryAttempt
    retry_after: int = 0


async def send(rt: Runtime, webhook: Webhook, delivery: Delivery) -> Outcome:
    began, body = monotonic(), jsontext.dumps(delivery.event).encode()
    outcome = Outcome(attempt := DeliveryAttempt(at=now(), duration_ms=0))
    try:
        headers = _headers(rt, webhook, delivery.event_id, attempt.at, body)
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            rt.outbound.client() as client,
            client.stream("POST", webhook.url, content=body, headers=headers) as response,
        ):
            attempt.status_code = response.status_code
            with suppress(ValueError):
                outcome.retry_after = int(response.headers.get("retry-after", ""))
            attempt.response = await _start_of(response)
    except TimeoutError:
        attempt.error = f"The endpoint did not answer within {TIMEOUT_SECONDS} s."
    except DeputizeError as error:
        attempt.error = error.detail
    except (httpx2.HTTPError, OSError) as error:
        attempt.error = f"The endpoint could not be reached: {str(error) or type(error).__name__}"
    if attempt.status_code is not None:  # The status decides, whatever became of the body.
        attempt.error = _refusal(attempt.status_code)
    attempt.duration_ms = round((monotonic() - began) * 1000)
    return outcome


def _headers(rt: Runtime, webhook: Webhook, event_id: str, at: datetime, body: bytes) -> dict[str, str]:
    is_rotating = webhook.old_secret_expires_at is not None and at < webhook.old_secret_expires_at
    secrets = [rt.sealer.get(webhook, field) for field in (["secret", "old_secret"] if is_rotating else ["secret"])]
    return {
        "content-type": "application/json",
        "webhook-id": event_id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": " ".join(standardwebhooks.Webhook(each).sign(event_id, at, body) for each in secrets),
    }


async def _start_of(response: httpx2.Response) -> str:
    body = b""
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) >= _LOGGED_BYTES:
            break
    return body[:_LOGGED_BYTES].decode(errors="replace")


def _refusal(status: int) -> str | None:
    if 300 <= status < 400:
        return f"The endpoint answered {status}, and redirects are not followed. Give the webhook the final URL."
    return None if 200 <= status < 300 else f"The endpoint answered {status}."
