from dataclasses import dataclass

from app.calls.deps import CallServices
from app.calls.task_poller import TaskPoller
from app.runs.delays import QuotaWaker
from app.runs.live_text import LiveTurns
from app.runs.local_worker import LocalWorker
from app.runs.providers import Providers
from app.runs.skill_format import OperatorSkills
from app.runs.transforms import Transforms
from app.sandbox.service import Sandbox


@dataclass(frozen=True)
class RunServices(CallServices):
    providers: Providers
    transforms: Transforms
    operator_skills: OperatorSkills
    live_turns: LiveTurns
    sandbox: Sandbox
    quota_waker: QuotaWaker
    task_poller: TaskPoller
    local_worker: LocalWorker
