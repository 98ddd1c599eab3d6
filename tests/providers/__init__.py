"""A local server that speaks every provider's streaming format, and refuses what that provider refuses.

async with ModelServer() as model:
    model.script(Call("tracker__list_issues", {"state": "open"}), Say("Two are open."))
    models = ModelClient(model.environ)
"""

from tests.providers.requests import Message, Request, SeenCall, SeenResult
from tests.providers.server import KEY, MODELS, ModelServer
from tests.providers.steps import Call, Cut, Fail, Say, Sloppy, Usage

__all__ = [
    "KEY",
    "MODELS",
    "Call",
    "Cut",
    "Fail",
    "Message",
    "ModelServer",
    "Request",
    "Say",
    "SeenCall",
    "SeenResult",
    "Sloppy",
    "Usage",
]
