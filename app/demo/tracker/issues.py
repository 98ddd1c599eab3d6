"""The tracker's issues and comments."""

from typing import Literal

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

from app.demo.tracker.database import Database

State = Literal["open", "closed"]

MAX_TITLE = 200
MAX_BODY = 10_000

SEED: list[tuple[str, str, State]] = [
    ("Export to CSV drops the last row", "Exporting 100 orders gives a file with 99. It happens at any size.", "open"),
    ("Password reset emails arrive late", "Some take over ten minutes, and the link has expired by then.", "open"),
    ("Add a dark theme to the dashboard", "It should follow the system's setting.", "open"),
    ("Search ignores accented letters", "A search for 'cafe' does not find 'café'.", "closed"),
]


class IssueSummary(BaseModel):
    number: int
    title: str
    state: State


class IssueList(BaseModel):
    issues: list[IssueSummary]


class Issue(IssueSummary):
    body: str
    comments: list[str]


class Issues:
    def __init__(self, database: Database) -> None:
        self._database = database

    def seed(self) -> None:
        with self._database.transaction():
            if not self._database.execute("SELECT 1 FROM issues LIMIT 1"):
                for issue in SEED:
                    self._database.execute("INSERT INTO issues (title, body, state) VALUES (?, ?, ?)", *issue)

    def find(self, state: State | Literal["all"]) -> IssueList:
        rows = self._database.execute(
            "SELECT number, title, state FROM issues WHERE ? IN (state, 'all') ORDER BY number", state
        )
        return IssueList(issues=[IssueSummary(**row) for row in rows])

    def get(self, number: int) -> Issue:
        rows = self._database.execute("SELECT * FROM issues WHERE number = ?", number)
        if not rows:
            raise ToolError(f"There is no issue #{number}. list_issues shows the ones that exist.")
        comments = self._database.execute("SELECT body FROM comments WHERE issue = ? ORDER BY id", number)
        return Issue(**rows[0], comments=[comment["body"] for comment in comments])

    def create(self, title: str, body: str) -> Issue:
        with self._database.transaction():
            self._database.execute("INSERT INTO issues (title, body) VALUES (?, ?)", title, body)
            return self.get(self._database.execute("SELECT last_insert_rowid()")[0][0])

    def comment(self, number: int, body: str) -> Issue:
        with self._database.transaction():
            self.get(number)
            self._database.execute("INSERT INTO comments (issue, body) VALUES (?, ?)", number, body)
            return self.get(number)

    def close(self, number: int) -> Issue:
        with self._database.transaction():
            self._database.execute("UPDATE issues SET state = 'closed' WHERE number = ?", number)
            return self.get(number)
