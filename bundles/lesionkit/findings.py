"""Warnings that a reader of the results must see.

Any stage calls `warn`. The run collects them, and they reach its last log lines, metrics.json, the report and the
model card.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from lesionkit.errors import listing

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    summary: str
    """Whole sentences that name no case, patient, site or path, as they may be published."""
    details: tuple[str, ...] = ()
    """One line for each case, column or file. They stay with the user."""

    def text(self, limit: int = 10) -> str:
        return self.summary + listing(self.details, limit)


_collected: ContextVar[list[Finding] | None] = ContextVar("findings", default=None)


def warn(summary: str, details: Iterable[str] = ()) -> None:
    """Log a finding, and keep it for the results. A run says each one once."""
    finding, earlier = Finding(summary, tuple(details)), _collected.get()
    if earlier is None or finding not in earlier:
        logger.warning("%s", finding.text())
        if earlier is not None:
            earlier.append(finding)


def so_far() -> list[Finding]:
    return list(_collected.get() or ())


@contextmanager
def collecting() -> Iterator[None]:
    """The span of one run. It ends by repeating the findings, which hours of training have scrolled away."""
    token = _collected.set([])
    try:
        yield
    finally:
        if found := so_far():
            logger.warning("%d warning(s):%s", len(found), listing((one.text(3) for one in found), len(found)))
        _collected.reset(token)
