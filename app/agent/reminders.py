"""Words that the model hears again every few turns. They are sent, and never stored."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel, ConfigDict, Field

from app.agent.transcript import AssistantEntry, Entry, Text, UserEntry


class Reminder(BaseModel):
    model_config = ConfigDict(extra="forbid")

    every: int = Field(ge=1, le=100_000, description="It is said before turn N, 2N and so on of the session.")
    text: str = Field(max_length=4_000, pattern=r"\S")


def with_reminders(entries: Sequence[Entry], reminders: Sequence[Reminder], *, turns_before: int) -> list[Entry]:
    """Past reminders are put back where they were said, so each prompt begins with the one before it."""
    sent: list[Entry] = []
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
