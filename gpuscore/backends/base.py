"""What a backend supplies, with host versions of the small row operations."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpuscore._util.arrays import Array, Floats, Ints, move, on_device, spans, to_host
from gpuscore._util.progress import Progress
from gpuscore._util.workers import Workers
from gpuscore.backends import row_loops
from gpuscore.model.design import Draws
from gpuscore.model.grouping import Grouping, Sums
from gpuscore.model.options import Options
from gpuscore.model.sets import SetNodes
from gpuscore.statistics.base import Statistic

#: How many candidates a search returns for each query.
CANDIDATES = 16
#: Working memory on the host, unless the caller sets a budget.
DEFAULT_MEMORY = 2**30


@dataclass(frozen=True, eq=False)
class Job:
    """What is permuted. The arrays by node, and the grouping's, may be on a device."""

    statistic: Statistic
    grouping: Grouping
    #: One row per node, with its length, its observed s, and what is added to s.
    profiles: Array
    norms: Array
    se: Array
    offsets: Array
    #: What each gene's permuted |d| must reach to count against it, and then each of the `grouped` sets' scores.
    gene_thresholds: Array
    #: The values t at which V(t) will be asked for.
    thresholds: Array
    #: Genes × 2: the least fall and the least rise in r with which a gene counts.
    least_effects: Floats | None = None
    #: Sets that are scored by the root of their genes' summed squares.
    grouped: SetNodes | None = None
    permutations: int = 0
    #: Makes the permuter that tallies something else from this job's scores. It must be fit to pickle.
    derived: "Callable[[Permuter], Derived] | None" = None
    #: With observation weights: what the wild bootstrap multiplies each node's norm and offset by.
    bootstrap_factors: Array | None = None
    #: Whether only `Permuter.tally` will be called, so that a backend need not be able to return the scores.
    tally_only: bool = False

    def to_host(self) -> "Job":
        arrays = {name: to_host(value) for name, value in vars(self).items() if on_device(value)}
        return replace(self, grouping=self.grouping.to_host(), **arrays)


class Tally(NamedTuple):
    """Tallies of disjoint sets of permutations add up, in any order."""

    #: Of the winners' |g*|, in the bins of `Permuter.bins`.
    histogram: Array
    #: How often each gene reached `Job.gene_thresholds`.
    exceedances: Array
    #: Each permutation's largest |d*|.
    maxima: Array
    #: For ranked genes, and otherwise empty: how often neither the gene nor a weaker one reached its threshold.
    misses: Array


class Permuter:
    """Scores batches of permutations for one job."""

    #: Permutations per call of `tally`, and per call of `scores` or `winning`.
    width: int
    preview_width: int
    #: Scores that differ by less, relative to a typical score, may be equal.
    precision: float
    #: Whether `winning` would only repeat `scores`.
    scores_are_winning = False
    #: For each threshold, the first bin of the histogram that counts as reaching it. It holds none of the buffers.
    bins: Callable[[Array], Array]
    #: The gene of each column of `winning`.
    winning_genes: Ints

    def __init__(self, job: Job, backend: "Backend") -> None:
        self.job, self.backend = job, backend

    def prepare(self, draws: Draws) -> Any:
        """The host's work for a batch. It runs on worker threads."""
        raise NotImplementedError

    def tally(self, batch: Any) -> Tally:
        raise NotImplementedError

    def scores(self, batch: Any) -> Array:
        """Permutations × nodes of d*, the nodes in any order. Lone genes that are not ranked keep theirs.

        A GPU returns these and `winning` on the device, even if the job is on the host.
        """
        raise NotImplementedError

    def winning(self, batch: Any) -> Array:
        """Permutations × genes of g*, no smaller in size than its exact value."""
        raise NotImplementedError


class Derived(Permuter):
    """Tallies something of its own, from the scores of another permuter."""

    def __init__(self, inner: Permuter) -> None:
        super().__init__(inner.job, inner.backend)
        self.inner, self.width, self.bins = inner, inner.preview_width, inner.bins

    def prepare(self, draws: Draws) -> Any:
        return self.inner.prepare(draws)


class Precision(NamedTuple):
    dtype: type
    #: A bound on a product's error, relative to the sum of its terms' sizes.
    error: float


class Queries(NamedTuple):
    """Similarity to a point is `vectors · point`, over `divisors · the point's first columns` if there are any.

    With products of relative precision γ it errs by at most γ·(`scales` + 4·|similarity|) with divisors,
    and by γ·`scales` without.
    """

    #: Query i is row `rows[i]` of these, which may be the points themselves.
    vectors: Floats
    divisors: Floats
    rows: Ints
    scales: Floats
    #: The point that each query stands for, which is not its own neighbour.
    selves: Ints

    @property
    def divided(self) -> bool:
        return self.divisors.shape[1] > 0

    def take(self, some: Any) -> "Queries":
        return self._replace(rows=self.rows[some], scales=self.scales[some], selves=self.selves[some])


class Index:
    """A rough search for the points with the largest dot products."""

    def __init__(self, points: Floats, workers: Workers) -> None:
        self.points, self.workers = points, workers

    def update(self, rows: Ints) -> None:
        """Take in a change to these rows of the points."""

    def single_rows(self, matrix: Floats, rows: Ints) -> Floats:
        single = np.empty((len(rows), matrix.shape[1]), dtype=np.float32)

        def fill(span: slice) -> None:
            single[span] = matrix.take(rows[span], axis=0)

        self.workers.map(fill, spans(len(rows), 2**18 // (matrix.shape[1] + 1) + 1))
        return single

    def batch_size(self, among: int) -> int:
        """How many queries to search at once, to be efficient and yet quick to interrupt."""
        raise NotImplementedError

    def precisions(self, queries: Queries, among: int) -> list[Precision]:
        """The precisions worth trying for such a search, coarsest first."""
        raise NotImplementedError

    def search(self, queries: Queries, among: Ints, precision: Precision) -> tuple[Ints, Floats]:
        """Each query's CANDIDATES best points (−1 for none), and a similarity that no other point's exceeds.

        A divisor below 1 counts as 1.
        """
        raise NotImplementedError


def rough_similarities(queries: Queries, points: Floats) -> Floats:
    """Queries × points, by BLAS in float64."""
    values = queries.vectors[queries.rows] @ points.T
    if queries.divided:
        values /= np.maximum(queries.divisors[queries.rows] @ points[:, : queries.divisors.shape[1]].T, 1)
    return values


class Backend:
    name: str
    #: The array namespace in which the passes over the whole matrix run.
    xp: Any = np
    device: str | None = None

    def __init__(self, workers: Workers, memory: int | None) -> None:
        self.workers = workers
        #: The fused kernels that the call has used, for its record.
        self.kernels: set[str] = set()
        self.memory = DEFAULT_MEMORY if memory is None else memory

    def permuter(self, job: Job) -> Permuter:
        raise NotImplementedError

    def index(self, points: Floats) -> Index:
        raise NotImplementedError

    def stream[Item, Value](self, task: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """Run tasks that call a permuter, as many at once as it allows."""
        return self.workers.stream(task, items)

    def map[Item, Value](self, task: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        """Run tasks on arrays of `xp`: on all threads, or in turn on the one that has the device."""
        return self.workers.map(task, items) if self.xp is np else [task(item) for item in items]

    @property
    def cells(self) -> int:
        """How many values an array operation should take at once.

        A cache's worth; but more with many threads, which would otherwise queue for Python's lock between operations.
        """
        return int(np.clip(2**14 * self.workers.count**2, 2**16, 2**20))

    def by_rows[Value](self, task: Callable[[slice], Value], count: int, width: int) -> list[Value]:
        """Run a task over spans of rows."""
        return self.map(task, spans(count, max(1, 2 * self.cells // width)))

    def upload(self, array: Array) -> Array:
        """As `move` to `xp`, but faster for a large matrix."""
        return move(array, self.xp)

    def start_download(self, array: Array) -> Callable[[], Any]:
        """Returns the function that waits for the array's copy on the host."""
        return lambda: array

    def add_rows(self, sums: Sums, rows: Array, out: Array) -> None:
        segments = len(sums.segments) - 1
        terms = sums.starts[sums.segments[-1]] - sums.starts[sums.segments[0]]
        parts = spans(segments, max(1, segments * 2**19 // max(1, terms * rows.shape[1])))
        self.workers.map(lambda part: row_loops.add_rows(sums, part.start, part.stop, rows, out), parts)

    def group_sums(self, values: Array, sets: SetNodes) -> Array:
        """Sets × columns, from genes × columns."""
        sums = self.xp.empty((len(sets.names), values.shape[1]))
        self.add_rows(sets.sums, self.xp.ascontiguousarray(values, dtype=float), sums)
        return sums

    def part_sums(self, values: Array, sets: SetNodes) -> Array:
        """2 × sets × rows, from rows × genes: the sums of the positive parts, and of the negative ones."""
        sums = self.group_sums(self.xp.maximum(self.xp.concatenate([values, -values]), 0).T, sets)
        return sums.reshape(len(sums), 2, -1).transpose(1, 0, 2)

    def sort_rows(self, rows: Array) -> Array:
        self.by_rows(lambda span: rows[span].sort(axis=1), *rows.shape)
        return rows

    def count_below(self, sorted_rows: Array, values: Floats) -> Ints:
        """Rows × values: how many of the row's entries are less than the value, rounded to their type."""
        counts = np.empty((len(sorted_rows), len(values)), dtype=np.int64)
        row_loops.count_below(sorted_rows, values.astype(sorted_rows.dtype), counts)
        return counts

    def count_stretches(self, winning: Array, pairs: Array, continues: Array, grid_shift: int) -> Array:
        """The histogram of `kernels/stretches.cu`, with a bin for each float32 over 2^`grid_shift`."""
        histogram = np.zeros(2 ** (31 - grid_shift), dtype=np.int64)
        bits = winning.astype(np.float32, copy=False).view(np.int32)
        row_loops.count_stretches(bits, pairs.view(np.uint32), continues, grid_shift, histogram)
        return histogram


class Context(NamedTuple):
    """What every stage of one call is given."""

    options: Options
    backend: Backend
    progress: Progress
    notes: list[str]
