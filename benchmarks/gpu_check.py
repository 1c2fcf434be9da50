"""Check a GPU: the CUDA tests, compute-sanitizer and the benchmarks, reported in one JSON file.

It goes on past a failure, so that one run shows them all. A missed target is reported and is not a failure,
since the targets are for an H100.
"""

import argparse
import json
import platform
import shutil
import subprocess
import sys
import time
import traceback
from importlib import metadata
from pathlib import Path

import gpuscore as gs
from benchmarks.gpu_benchmarks import TARGETS, Benchmarks
from gpuscore._util.workers import available_cores
from gpuscore.backends.cuda import sources
from gpuscore.backends.cuda.device import Unavailable, open_device
from gpuscore.backends.cuda.kernel_choice import read_speedups

ROOT = Path(__file__).parents[1]
PACKAGES = ("cupy", "numba", "numpy", "pandas", "torch", "widestats")


def run_command(command, limit):
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return {"status": "failed", "output": [f"no result within {limit} s"]}
    lines = (done.stdout + done.stderr).strip().splitlines()
    return (
        {"status": "failed", "output": lines[:100] + lines[100:][-50:]}
        if done.returncode
        else {"status": "passed", "output": lines[-1:]}
    )


def run_tests():
    options = f"-q -m cuda --tb=short -p no:cacheprovider -p no:benchmark -n {min(available_cores(), 8)}"
    return run_command([sys.executable, "-m", "pytest", *options.split()], 540)


def run_sanitizer(tool):
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path="/usr/local/cuda/bin")
    if program is None:
        return {"status": "skipped", "output": ["compute-sanitizer, from the CUDA toolkit, is not installed"]}
    ours = ["--kernel-name", f"regex=^({'|'.join(sources.kernels())})$"]
    command = [
        program,
        "--tool",
        tool,
        "--error-exitcode",
        "1",
        *ours,
        sys.executable,
        "-m",
        "benchmarks.gpu_small_cases",
    ]
    return run_command([*command, tool], 300)


def run_benchmark(benchmarks, case):
    figures = getattr(benchmarks, case)()
    targets = {
        figure: "not measured" if figure not in figures else "met" if least <= figures[figure] <= most else "missed"
        for (owner, figure), (least, most) in TARGETS.items()
        if owner == case
    }
    return {"status": "passed", **figures, **({"targets": targets} if targets else {})}


def main(argv=None):
    steps = ["tests", "memcheck", "racecheck", *Benchmarks.CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--only", nargs="+", choices=steps, default=steps, metavar="STEP", help=", ".join(steps))
    parser.add_argument("--shrink", type=int, default=1, help="divide the benchmarks' sizes by this")
    args = parser.parse_args(argv)
    try:
        device = open_device()
    except Unavailable as error:
        sys.exit(f"No GPU to check. {error}.")
    versions = {
        package.name: package.version
        for package in metadata.distributions()
        if package.name.partition("-cuda")[0] in PACKAGES
    }
    versions |= {"gpuscore": gs.__version__, "python": platform.python_version()}
    versions |= {
        "driver": device.cp.cuda.runtime.driverGetVersion(),
        "cuda": device.cp.cuda.runtime.runtimeGetVersion(),
    }
    report = {
        "device": device.name,
        "host cores": available_cores(),
        "versions": versions,
        "shrink": args.shrink,
        "steps": {},
    }
    benchmarks = Benchmarks(args.shrink)
    for step in args.only:
        start = time.perf_counter()
        try:
            if step in Benchmarks.CASES:
                outcome = run_benchmark(benchmarks, step)
            else:
                outcome = run_tests() if step == "tests" else run_sanitizer(step)
        except Exception:
            outcome = {"status": "failed", "output": traceback.format_exc().splitlines()}
        report["steps"][step] = json.loads(json.dumps(outcome), parse_float=lambda text: float(f"{float(text):.4g}"))
        report["fused kernel speedups"] = read_speedups(device)
        args.out.write_text(json.dumps(report, indent=2) + "\n")
        print(f"{step} ({time.perf_counter() - start:.0f} s): {json.dumps(report['steps'][step])}", flush=True)
    failed = [step for step, outcome in report["steps"].items() if outcome["status"] == "failed"]
    print(f"Wrote {args.out}. " + (f"Failed: {', '.join(failed)}." if failed else "Nothing failed."))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
