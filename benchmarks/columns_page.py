"""Writes the columns' meanings into docs/output.md: python -m benchmarks.columns_page"""

from benchmarks import pages
from gpuscore.results import columns


def tables():
    def rows(defined):
        names = {}
        for name, column in defined.items():
            names.setdefault(column.meaning.replace("|", r"\|"), []).append(f"`{name}`")
        return [(", ".join(each), meaning) for meaning, each in names.items()]

    names = ("GENES", "WHITENED", "CLUSTERS", "MODULES", "SETS", "REGIONS", "DELTAS", "PLAN")
    return {name.lower(): pages.table(["Column", "Meaning"], rows(getattr(columns, name))) for name in names}


if __name__ == "__main__":
    pages.fill(pages.DOCS / "output.md", tables())
