"""A job in the form in which it goes to another GPU or another machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gpuscore._util.arrays import move, round_up, spans
from gpuscore.backends.base import Job, Permuter
from gpuscore.backends.refits import make_permuter
from gpuscore.backends.selection import Workload, open_backend
from gpuscore.model.options import Resources
from gpuscore.permute.draws import Null

#: The most batches in one range: what a lost worker costs, and what runs on after Ctrl-C.
_MOST_BATCHES = 128


class PortableJob:
    """Holds only host arrays, and can be pickled."""

    def __init__(self, job: Job, null: Null) -> None:
        self._job, self.null = job.to_host(), null

    @contextmanager
    def opened(self, resources: Resources) -> Iterator[Permuter]:
        with open_backend(resources, Workload.of(self._job)) as backend:
            yield make_permuter(replace(self._job, profiles=move(self._job.profiles, backend.xp)), backend)


def plan_ranges(null: Null, participants: int, width: int) -> list[slice]:
    """Several for each participant, so that a quicker one can take more."""
    length = round_up(min(-(-null.count // (4 * participants)), _MOST_BATCHES * width), min(width, 128))
    return list(spans(null.count, length))
