"""What becomes of a final answer. It ends the run only if nothing else is owed."""

from app.agent import answers
from app.agent.transcript import AssistantEntry, Text, UserEntry
from app.core import jsontext
from app.core.db.transaction import Tx
from app.core.shapes import Problem
from app.runs import inbox, lifecycle
from app.runs.children import family
from app.runs.journal import RunJournal
from app.runs.models import Run

_UNFINISHED = {
    "length": {"code": "output_cut_short", "detail": "The answer hit the model's limit. Raise `max_tokens`."},
    "refusal": {"code": "model_refused", "detail": "The provider stopped the answer under its content rules."},
}


async def conclude(journal: RunJournal, answer: AssistantEntry) -> bool:
    """Whether the shift is over. If not, the transcript has a new message for the model to answer."""
    plan, text = journal.plan, jsontext.clean(answer.text)
    output, faults = (text, []) if plan.output_schema is None else answers.read_json(text, plan.output_schema)

    def decide(tx: Tx, run: Run) -> list[UserEntry]:
        if unread := inbox.deliver(tx, run):
            return unread
        if children := family.unfinished_children(tx, run):
            lifecycle.park(tx, run, [child.id for child in children])
            return []
        if faults and run.repairs < plan.output_repairs:
            run.repairs += 1
            inbox.post(tx, run, UserEntry(content=[Text(text=answers.repair_request(faults))], origin="repair"))
            return inbox.deliver(tx, run)
        if answer.stop_reason in _UNFINISHED:
            run.warnings = [*run.warnings, _UNFINISHED[answer.stop_reason]]
        if faults:
            detail = f"The answer does not fit `output_schema`: {'; '.join(faults)}. The transcript has it."
            lifecycle.finish(tx, run, "failed", error=Problem(code="invalid_output", detail=detail))
        else:
            lifecycle.finish(tx, run, "completed", output=output)
        return []

    more = await journal.write(decide)
    journal.entries += more
    return not more
