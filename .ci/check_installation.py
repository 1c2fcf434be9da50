"""Run the installed `gpuscore cluster` on simulated data, in the current directory, and check its calls."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import gpuscore as gs

assert Path(gs.__file__).is_relative_to(sys.prefix), f"gpuscore was imported from {gs.__file__}"

values = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 20))).add_prefix("s").rename(index="g{}".format)
values.iloc[:100, 10:] += 3
values.to_csv("expression.tsv.gz", sep="\t", index_label="gene")
pd.DataFrame({"sample": values.columns, "arm": ["control"] * 10 + ["drug"] * 10}).to_csv("samples.csv", index=False)

arguments = "cluster expression.tsv.gz --samples samples.csv --classes arm --out results --export xlsx pdf"
subprocess.run([Path(sys.executable).with_name("gpuscore"), *arguments.split()], check=True)

called = set(gs.load("results").significant().index)
true_positives = called & set(values.index[:100])
assert len(true_positives) >= max(90, 0.85 * len(called)), f"{len(true_positives)} of {len(called)} calls are true"
assert Path("results/report.html").is_file()
