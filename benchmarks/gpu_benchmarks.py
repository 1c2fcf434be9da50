"""The GPU benchmarks, each beside its baselines. Every case returns its figures, and `TARGETS` judges them."""

import time
from functools import cached_property, partial
from unittest import mock

import numpy as np

import gpuscore as gs
from benchmarks.common import array_like_places, random_sets, responses, seconds, widestats_call
from benchmarks.plain_cupy import plain_permutations
from gpuscore._util.workers import available_cores
from gpuscore.backends.cuda import fused_permuter
from gpuscore.backends.cuda.device import open_device

#: For an H100: (case, figure) → the least and the most that it may be.
TARGETS = {
    ("two_classes", "permutation seconds"): (0, 0.03),
    ("two_classes", "times as fast as plain CuPy"): (3, np.inf),
    ("two_classes", "seconds"): (0, 0.25),
    ("survival", "seconds"): (0, 0.8),
    ("in_2_gb", "seconds"): (0, 1.5),
    ("sam", "seconds"): (0, 0.3),
    ("sam", "times as fast as widestats"): (20, np.inf),
    ("linkage", "seconds"): (0, 3),
    ("whole_array", "seconds"): (0, 4),
    ("regions", "seconds"): (0, 0.7),
    ("sets", "seconds"): (0, 1),
    ("cat", "seconds"): (0, 0.3),
    ("cpu_threads", "speedup"): (10, np.inf),
}


def profile(call, repeats=3):
    """The median warm call's seconds, in all and by stage, and its result."""
    result, runs = call(), []
    for _ in range(repeats):
        del result
        start = time.perf_counter()
        result = call()
        runs.append((time.perf_counter() - start, result.run["seconds"]))
    elapsed, stages = sorted(runs, key=lambda run: run[0])[len(runs) // 2]
    return {"seconds": elapsed, "stages": stages}, result


class Benchmarks:
    """`shrink` divides the numbers of genes and of permutations, for a rehearsal."""

    CASES = (
        "ceilings",
        "agreement",
        "linkage",
        "two_classes",
        "survival",
        "sam",
        "whole_array",
        "regions",
        "sets",
        "cat",
        "cpu_beside_cuda",
        "cpu_threads",
        "in_8_gb",
        "in_2_gb",
        "auto",
    )

    def __init__(self, shrink=1):
        self.device, self.shrink = open_device(), shrink
        self.genes, self.permutations = 1_000_000 // shrink, max(10_000 // shrink, 20)

    @cached_property
    def data(self):
        return gs.simulate(self.genes, 100).data

    @cached_property
    def tree(self):
        return gs.linkage(self.data, backend="cuda")

    def _cluster_score(self, response, **options):
        options = {"clusters": self.tree, "permutations": self.permutations, "backend": "cuda", **options}
        return lambda: gs.cluster_score(self.data, responses(self.data.samples)[response], **options)

    def _device_seconds(self, call):
        return seconds(lambda: (call(), self.device.synchronize()), repeats=5)

    @cached_property
    def _rates(self):
        cp, side = self.device.cp, max(8192 // self.shrink, 32)
        square = cp.asarray(np.random.default_rng(0).random((side, side), dtype=np.float32))
        source, target = cp.ones((2, 4 * side * side), dtype=np.float32)
        product = 2 * side**3 / self._device_seconds(lambda: square @ square)
        return product, 2 * source.nbytes / self._device_seconds(lambda: cp.copyto(target, source))

    def _floor(self, nodes, permutations):
        product, bandwidth = self._rates
        return nodes * permutations * max(2 * 100 / product, 4 / bandwidth)

    def ceilings(self):
        return {"float32 TFLOP/s": self._rates[0] / 1e12, "TB/s": self._rates[1] / 1e12}

    def agreement(self):
        """At a size at which the card chooses its kernels: the tree, and the rates, beside the `cpu` backend's."""
        study, figures = gs.simulate(max(40_000 // self.shrink, 60), 60), {}
        table = study.data.samples
        tree = gs.linkage(study.data, backend="cuda")
        np.testing.assert_array_equal(tree, gs.linkage(study.data, backend="cpu"))
        for name, response in {
            **responses(table),
            "adjusted": gs.TwoClass(table["class"], covariates=table[["quantity"]]),
        }.items():
            for analysis, options in ((gs.sam, {}), (gs.cluster_score, {"clusters": tree})):
                actual, expected = (
                    analysis(study.data, response, permutations=self.permutations, backend=backend, **options).genes
                    for backend in ("cuda", "cpu")
                )
                # Each backend adds its own rounding margin, so a permuted score may count for one and not the other.
                differences = (actual[["p_value", "q_value"]] - expected[["p_value", "q_value"]]).abs()
                assert differences["p_value"].mean() < 1e-4 and differences["q_value"].max() < 0.01, differences.max()
                figures[f"{analysis.__name__}, {name}: largest difference in q"] = differences["q_value"].max()
        return figures | {"fused kernels used": dict(self.device.kernel_choices)}

    def linkage(self):
        gs.linkage(self.data.values[: self.genes // 20], backend="cuda")
        start = time.perf_counter()
        self.tree = gs.linkage(self.data, backend="cuda")
        return {"seconds": time.perf_counter() - start}

    def two_classes(self):
        figures, result = profile(self._cluster_score("two classes"))
        ours, floor = figures["stages"]["permutations"], self._floor(len(result.nodes), self.permutations)
        y = (result.samples["class"] == "treated").to_numpy(dtype=float)
        plain_permutations(self.device.cp, result, y, 1)()
        tally, start = plain_permutations(self.device.cp, result, y, self.permutations), time.perf_counter()
        exceedances = tally()[1]
        plain = time.perf_counter() - start
        # It draws other permutations, so its p-values agree only within sampling error.
        gap = np.abs(exceedances / self.permutations - result.genes["p_value"]).mean()
        assert gap < 1 / self.permutations**0.5, f"plain CuPy's p-values differ by {gap} on average"
        with mock.patch.object(fused_permuter, "MIN_FUSED_SCORES", np.inf):
            tiled = profile(self._cluster_score("two classes"), 1)[0]["stages"]["permutations"]
        return figures | {
            "permutation seconds": ours,
            "tiled permutation seconds": tiled,
            "times the floor": ours / floor,
            "plain CuPy seconds": plain,
            "times as fast as plain CuPy": plain / ours,
        }

    def survival(self):
        return profile(self._cluster_score("survival"))[0]

    def sam(self):
        study, permutations = gs.simulate(max(20_000 // self.shrink, 60), 100), 10 * self.permutations
        figures = profile(lambda: gs.sam(study.data, study.response, permutations=permutations, backend="cuda"), 7)[0]
        figures["times the floor"] = figures["seconds"] / self._floor(len(study.truth), permutations)
        try:
            import torch
            import widestats
        except ImportError:
            return figures
        if torch.cuda.is_available():
            self.device.cp.get_default_memory_pool().free_all_blocks()
            peer = seconds(widestats_call(widestats, study.data, permutations, "cuda"))
            figures |= {"widestats seconds": peer, "times as fast as widestats": peer / figures["seconds"]}
        return figures

    def whole_array(self):
        study = gs.simulate(850_000 // self.shrink, 200)
        return profile(
            lambda: gs.cluster_score(study.data, study.response, permutations=self.permutations, backend="cuda"), 1
        )[0]

    def regions(self):
        study = gs.simulate(850_000 // self.shrink, 200)
        options = {"clusters": array_like_places(len(study.truth)), "permutations": self.permutations}
        return profile(lambda: gs.cluster_score(study.data, study.response, backend="cuda", **options), 1)[0]

    def sets(self):
        study = gs.simulate(max(20_000 // self.shrink, 200), 100)
        sets, permutations = random_sets(study.truth.index, max(10_000 // self.shrink, 5)), 10 * self.permutations
        return profile(
            lambda: gs.set_score(study.data, study.response, sets, permutations=permutations, backend="cuda")
        )[0]

    def cat(self):
        study = gs.simulate(max(20_000 // self.shrink, 60), 100)
        call = partial(gs.cat_score, study.data, study.response, permutations=max(1000 // self.shrink, 5))
        return profile(partial(call, backend="cuda"))[0] | {"cpu seconds": seconds(partial(call, backend="cpu"), 1)}

    def cpu_beside_cuda(self):
        """At a tenth of the genes."""
        study, figures = gs.simulate(self.genes // 10, 100), {}
        for backend in ("cpu", "cuda"):
            start = time.perf_counter()
            options = {"clusters": gs.linkage(study.data, backend=backend), "permutations": self.permutations}
            figures[f"{backend} tree seconds"] = time.perf_counter() - start
            for name, response in responses(study.data.samples).items():
                if name != "quantity":
                    call = partial(gs.cluster_score, study.data, response, backend=backend, **options)
                    figures[f"{backend} {name} seconds"] = seconds(call)
        return figures

    def cpu_threads(self):
        """`sam` on the tall study, from one thread to all."""
        study, figures = gs.simulate(max(450_000 // self.shrink, 60), 50), {}
        call = partial(gs.sam, study.data, study.response, backend="cpu")
        call(permutations=20)
        for threads in sorted({min(count, available_cores()) for count in (1, 2, 4, 8, 16)}):
            last = figures[f"seconds on {threads}"] = seconds(
                partial(call, permutations=self.permutations, threads=threads), 1, warm=False
            )
        return figures | {"speedup": figures["seconds on 1"] / last}

    def _run_within(self, memory):
        """The largest job under a budget. It must give the same q-values."""
        figures, limited = profile(self._cluster_score("two classes", memory=memory), 1)
        whole = self._cluster_score("two classes")()
        np.testing.assert_allclose(limited.genes["q_value"], whole.genes["q_value"], rtol=1e-3)
        return figures | {"q-values that differ": int((limited.genes["q_value"] != whole.genes["q_value"]).sum())}

    def in_8_gb(self):
        return self._run_within(8e9)

    def in_2_gb(self):
        return self._run_within(2e9)

    def auto(self):
        """What "auto" takes for `sam` with the device already open, and each backend's seconds."""
        figures = {}
        for genes, samples, permutations in (
            (2000, 8, 1000),
            (5000, 40, 1000),
            (20_000, 100, 1000),
            (20_000, 100, 10_000),
        ):
            study, permutations = (
                gs.simulate(max(genes // self.shrink, 60), samples),
                max(permutations // self.shrink, 20),
            )
            call = partial(gs.sam, study.data, study.response, permutations=permutations)
            times = {backend: seconds(partial(call, backend=backend), 5) for backend in ("cpu", "cuda")}
            figures[f"{genes} x {samples}, B = {permutations}"] = times | {"auto": call().backend}
        return figures
