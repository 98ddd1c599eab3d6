"""Messages that are added to a prompt and never stored: periodic reminders, and notices that a run ended early."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic import BaseModel, ConfigDict, Field

from app.agent.transcript import AssistantEntry, Text, TranscriptEntry, UserEntry

NOTICE_ORIGIN = "notice"
EARLY_ENDINGS = {"cancelled": "was stopped", "failed": "failed", "budget_exceeded": "ran out of budget"}
"""How a notice describes each run status."""


class Reminder(BaseModel):
    model_config = ConfigDict(extra="forbid")

    every: int = Field(ge=1, le=100_000, description="It is said before turn N, 2N and so on of the session.")
    text: str = Field(max_length=4_000, pattern=r"\S")


def with_reminders(
    entries: Sequence[TranscriptEntry], reminders: Sequence[Reminder], *, turns_before: int
) -> list[TranscriptEntry]:
    """Past reminders are put back in their places, so each prompt begins with the one before it."""
    sent: list[TranscriptEntry] = []
    turn = turns_before + 1
    for entry in entries:
        if isinstance(entry, AssistantEntry):
            sent += _due(reminders, turn)
            turn += 1
        sent.append(entry)
    return [*sent, *_due(reminders, turn)]


def _due(reminders: Sequence[Reminder], turn: int) -> Iterator[UserEntry]:
    for reminder in reminders:
        if turn % reminder.every == 0:
            yield UserEntry(content=[Text(text=f"<reminder>{reminder.text}</reminder>")], origin="reminder")


def with_notices(entries: Iterable[TranscriptEntry]) -> list[TranscriptEntry]:
    """Puts a notice before each input whose previous run did not complete."""
    sent: list[TranscriptEntry] = []
    for entry in entries:
        if isinstance(entry, UserEntry) and entry.previous_run_status:
            text = (
                "[Notice, not from the user: the work on the previous request "
                f"{EARLY_ENDINGS[entry.previous_run_status]} before it was finished. That covers every message since "
                "that request too. Do not carry it out or go on with it, unless the user's next message asks you to. "
                "Whatever was already done stands.]"
            )
            sent.append(UserEntry(content=[Text(text=text)], origin=NOTICE_ORIGIN))
        sent.append(entry)
    return sent
