import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python_blocks(page, heading=None):
    text = (ROOT / page).read_text()
    if heading:
        text = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)
