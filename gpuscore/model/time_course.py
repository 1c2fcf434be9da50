"""Time courses: each collapses to one value and its error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuscore._util.arrays import Array, Floats, Ints, move, namespace, row_dots
from gpuscore._util.errors import InputError, check_choice
from gpuscore.model.samples import Variables, categories, numbers

SUMMARIES = ("slope", "area")


@dataclass(frozen=True, eq=False)
class TimeCourse:
    """Samples taken over time, for `sam`. The response must be constant within each course.

    Parameters
    ----------
    times : array_like or str
        When each sample was taken.
    courses : array_like or str
        The course, such as the subject or the culture, that each sample belongs to.
    summary : {"slope", "area"}
        The slope, or the signed area under the course per interval.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> course = gs.TimeCourse([0, 1, 2] * 10, [sample // 3 for sample in range(30)])
    >>> result = gs.sam(data, gs.TwoClass(["a"] * 15 + ["b"] * 15), time_course=course)
    >>> result.run["settings"]["time_course"]
    'slope'
    """

    times: Any
    courses: Any
    summary: str = "slope"

    def __post_init__(self) -> None:
        check_choice("summary", self.summary, SUMMARIES)


@dataclass(frozen=True, eq=False)
class Courses:
    summary: str
    #: Each course's columns in time order, courses in sorted order, and every column's time.
    members: list[Ints]
    times: Floats

    def collapse(self, values: Array) -> tuple[Array, Array]:
        """Genes × courses, and each gene's root mean squared error over the courses."""
        xp = namespace(values)
        summarise = _slope if self.summary == "slope" else _area
        parts = [summarise(values[:, move(columns, xp)], move(self.times[columns], xp)) for columns in self.members]
        variance = sum(variance for _, variance in parts) / len(parts)
        return xp.stack([value for value, _ in parts], axis=1), xp.sqrt(variance)


def _slope(values: Array, times: Array) -> tuple[Array, Array]:
    times = times - times.mean()
    values = values - values.mean(axis=1, keepdims=True)
    slope = values @ times / (times @ times)
    residuals = values - slope[:, None] * times
    return slope, row_dots(residuals, residuals) / ((len(times) - 2) * (times @ times))


def _area(values: Array, times: Array) -> tuple[Array, Array]:
    strips = (values[:, 1:] + values[:, :-1]) * (times[1:] - times[:-1]) / 2
    return strips.mean(axis=1), strips.var(axis=1, ddof=1) / len(times)


def group_courses(table: Variables, summary: str) -> tuple[Courses, Variables]:
    """The courses, and the response's variables with one row per course."""
    times = numbers(table["times"].iloc[:, 0])
    codes, names = categories(table["courses"].iloc[:, 0])
    order = np.lexsort((times, codes))
    members: list[Ints] = [*np.split(order, np.cumsum(np.bincount(codes))[:-1])]
    response = {name: frame for name, frame in table.items() if name not in ("times", "courses")}
    for course, columns in zip(names, members, strict=True):
        if len(np.unique(times[columns])) < 3:
            raise InputError(f"Course {course!r} has fewer than three time points. Leave it out.")
        for name, frame in response.items():
            if len(frame.iloc[columns].drop_duplicates()) > 1:
                raise InputError(f"The {name} change within course {course!r}. Give every course its own name.")
    firsts = [columns[0] for columns in members]
    return Courses(summary, members, times), {name: frame.iloc[firsts] for name, frame in response.items()}
