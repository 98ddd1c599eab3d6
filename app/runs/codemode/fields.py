from pydantic import Field

from app.core.shapes import Body
from app.sandbox.programs import CodeLimits

RUN_CODE = "run_code"


class CodeModeFields(Body):
    code_mode: bool = Field(default=False, description="The model calls tools from Python programs that it writes.")
    code_limits: CodeLimits = CodeLimits()
