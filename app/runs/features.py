"""Every feature of the harness. Each hook is called on them in this order."""

from app.runs.children.feature import Children
from app.runs.codemode.feature import CodeMode
from app.runs.context.feature import Context
from app.runs.harness import Feature
from app.runs.host_tools import HostTools
from app.runs.memory.feature import Memory
from app.runs.skills.feature import Skills
from app.runs.toolsearch.feature import ToolSearch
from app.runs.workspace.feature import Workspace

# Context comes last, since it measures the prompt that the others have shaped.
FEATURES: tuple[type[Feature], ...] = (HostTools, Children, Skills, Workspace, Memory, CodeMode, ToolSearch, Context)
