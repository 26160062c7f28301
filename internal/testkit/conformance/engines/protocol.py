"""One JSON request a line in, one reply a line out. engine_test.go has the other half."""

import json
import os
import sys
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field

ACCOUNT = "devstoreaccount1"
ENDPOINT = os.environ["AZURITE_ADDRESS"]
KEY = os.environ["AZURITE_KEY"]

# Partition values that paths have to escape.
DAYS = ["monday", "2026-01-01 00:00", "50%=é"]


@dataclass
class Request:
    op: str
    table: str = ""
    other: str = ""  # a clone's source, or a stream's checkpoint
    version: int = 0
    pick: int = 0  # rises with each request; it numbers new rows and makes an operation's choices
    properties: dict[str, str] = field(default_factory=dict)

    def new_rows(self) -> list[tuple[int, str, int]]:
        return [(self.pick * 10 + i, DAYS[(self.pick + i // 3) % 3], self.pick) for i in range(6)]

    def some_rows(self) -> str:
        """A predicate that takes a part of most files."""
        return f"id % 3 = {self.pick % 3}"

    def partitions(self) -> list[str]:
        return ["day"] if self.pick % 2 else []


@dataclass
class Reply:
    error: str = ""
    version: int = 0
    files: int = 0
    bytes: int = 0
    lines: list[str] = field(default_factory=list)  # rows, or paths


def rows(found: Iterable[Mapping[str, object]]) -> Reply:
    # A commit's time is that of its blob, which a move changes.
    return Reply(lines=sorted(str({name: value for name, value in row.items() if name != "_commit_timestamp"}) for row in found))


def serve(engine: object) -> None:
    """Calls the engine's method that each request names. Replies have a descriptor of their own, since engines print."""
    with os.fdopen(3, "w") as replies:
        for line in sys.stdin:
            request = Request(**json.loads(line))
            try:
                reply = getattr(engine, request.op)(request) or Reply()
            except Exception as error:
                reply = Reply(error="".join(traceback.format_exception_only(error)))
            print(json.dumps(asdict(reply)), file=replies, flush=True)
