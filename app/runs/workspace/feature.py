from app.runs.harness import Feature
from app.runs.workspace import tools

_ABOUT = (
    "You have a workspace of files that lasts for this conversation. "
    "The user can upload files to it, and download the ones that you write."
)


class Workspace(Feature):
    async def set_up(self) -> None:
        if self.plan.workspace:
            self.harness.instructions.append(_ABOUT)
            # Sub-agents work in the files of the session that the user sees.
            root = self.plan.ancestors[0] if self.plan.ancestors else self.run
            for tool in tools.for_session(root.session_id):
                self.harness.toolbox.add(tool)
