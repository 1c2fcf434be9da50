"""What is particular to the `cuda` backend: compiling, memory, the self-check, and the emulator's own worth."""

import io
import re
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuscore as gs
from gpuscore.backends import selection
from gpuscore.backends.cuda import chains, permuter, sources
from gpuscore.backends.cuda.backend import Footprint
from gpuscore.backends.cuda.device import open_device
from gpuscore.backends.single_precision import GRID_SHIFT
from tests.conftest import has_gpu
from tests.emulator.arrays import CARDS, DEFAULT_POOL, MemoryPool, free_on_card
from tests.emulator.fake_cupy import installed, make_cupy
from tests.helpers import assert_agrees, make_study, shaped_tree

FILES = sorted({file for file, _ in sources.kernels().values() if not sources.uses_tensor_cores(file)})


def spilled_bytes(source, architecture, **options):
    core = pytest.importorskip("cuda.core")
    log, options = io.StringIO(), core.ProgramOptions(arch=architecture, std="c++17", ptxas_options=["-v"], **options)
    core.Program(source, "c++", options).compile("cubin", logs=log)
    spills = re.findall(r"(\d+) bytes spill", log.getvalue())
    assert spills, "the compiler did not report on spills"
    return sum(map(int, spills))


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize("file", FILES)
def test_kernels_compile_without_spills(file, architecture):
    assert spilled_bytes(sources.source(file), architecture, ftz=True, no_cache=True) == 0


def test_a_spill_is_noticed():
    starved = sources.source("risk_set.cu").replace("__launch_bounds__(256)", "__launch_bounds__(1024, 2)")
    assert spilled_bytes(starved, "sm_90", no_cache=True) > 0


def test_host_and_kernels_agree_on_constants():
    constants = {
        name: int(value) for name, value in re.findall(r"constexpr int (\w+) = (\d+)", sources.source("walk.cu"))
    }
    assert (constants["RUN"], constants["GRID_SHIFT"], constants["WINDOW"]) == (
        chains.RUN,
        GRID_SHIFT,
        permuter._WINDOW,
    )


def cluster_run(genes=300, **options):
    x, response = make_study("two_class", genes)
    tree = shaped_tree(genes, "random")
    return lambda backend: gs.cluster_score(x, response, clusters=tree, permutations=140, backend=backend, **options)


FAULTS = {
    "index error": ("run_chains[begin / RUN * depth + level]", "run_chains[begin / RUN + level]"),
    "missing barrier": ("    __syncthreads();\n    for (int bin", "    for (int bin"),
}


def with_fault(right, wrong):
    assert right in sources.source("walk.cu")
    return installed(make_cupy(lambda source: source.replace(right, wrong)))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_fails_the_comparison(fault, emulator, monkeypatch):
    monkeypatch.setattr(selection, "check_backend", lambda backend: None)
    with with_fault(*FAULTS[fault]), pytest.raises(AssertionError, match=r"q_value|q_average|p_fwer|p_pooled"):
        assert_agrees(cluster_run(), "cuda")


@pytest.mark.parametrize("backend_name", ["cuda", "auto"])
def test_a_wrong_device_is_named_and_not_used(backend_name, emulator):
    x, response = make_study("two_class")
    with with_fault(*FAULTS["missing barrier"]) as cupy, pytest.raises(gs.DeviceError, match="Emulated GPU"):
        gs.sam(cupy.asarray(x.to_numpy()), gs.TwoClass(response.labels.to_numpy()), backend=backend_name)


def test_cuda_without_a_gpu_says_what_to_do():
    if has_gpu():
        pytest.skip("there is a GPU")
    with pytest.raises(gs.InputError, match=r"cuda backend does not work here.*'cpu'"):
        gs.sam(*make_study("two_class"), backend="cuda")


@pytest.mark.parametrize("backend_name", ["auto", "cpu"])
def test_a_device_array_is_accepted_and_left_alone(backend_name, cupy):
    x = gs.simulate(150, 12).data.values.to_numpy().astype(np.float32)
    x[3, 4] = np.nan
    response, given = gs.TwoClass(list("ab" * 6)), cupy.asarray(x)
    result = gs.cluster_score(given, response, permutations=50, standardize=True, backend=backend_name)
    assert result.backend == {"auto": "cuda", "cpu": "cpu"}[backend_name]
    on_host = gs.cluster_score(x, response, permutations=50, standardize=True)
    assert_allclose(result.genes["evidence"], on_host.genes["evidence"], rtol=1e-10)
    assert_array_equal(given.get(), x)


@pytest.mark.parametrize("kind", ["counts", "intensities", "unlogged"])
def test_preparation_on_the_device(kind, cupy):
    x, response = make_study("covariates", genes=300)
    x = {"counts": np.round(2 ** (x + 7)), "intensities": (2 ** (x + 20)).where(x > -3, 0), "unlogged": 2 ** (x + 9)}[
        kind
    ]
    assert_agrees(lambda backend: gs.sam(x, response, permutations=30, center_samples=True, backend=backend), "cuda")


@pytest.mark.parametrize(("design", "standardize"), [("two_class", False), ("survival", None)])
def test_a_job_larger_than_the_budget_runs_in_pieces(design, standardize, cupy):
    x, response = make_study(design, genes=2000, samples=150)
    budget = 2**22
    assert 2 * x.to_numpy().nbytes > budget
    options = {
        "clusters": shaped_tree(2000, "random"),
        "permutations": 20,
        "memory": budget,
        "standardize": standardize,
    }
    assert_agrees(lambda backend: gs.cluster_score(x, response, backend=backend, **options), "cuda")


@pytest.mark.parametrize("sample_count", [8, 60])
def test_the_smallest_resident_budget_is_enough(sample_count, cupy):
    x, response = make_study("two_class", 6000, sample_count)
    counts = pd.DataFrame(np.random.default_rng(0).poisson(2 ** (x + 8)), x.index, x.columns)
    memory = int(Footprint.of(6000, 12_000, sample_count, has_second_profile=False).resident) + 1
    options = {"clusters": shaped_tree(6000, "random"), "permutations": 8, "memory": memory}
    actual, expected = (gs.cluster_score(counts, response, backend=backend, **options) for backend in ("cuda", "cpu"))
    assert_allclose(actual.genes["evidence"], expected.genes["evidence"], rtol=1e-8)


def test_excluding_a_weighted_gene_fits_the_smallest_resident_budget(cupy):
    rng = np.random.default_rng(0)
    counts = rng.poisson(2 ** (rng.normal(0, 0.3, (12_000, 40)) + rng.normal(8, 1, (12_000, 1)))).astype(float)
    counts[0] = [5000, *[np.nan] * 38, 900]  # One value in each block.
    memory = int(Footprint.of(12_000, 12_000, 40, has_second_profile=False).resident) + 1
    response = gs.TwoClass([0, 1] * 20, blocks=np.arange(40) // 20)
    result = gs.sam(counts, response, permutations=4, memory=memory, backend="cuda")
    assert result.genes["note"].dropna().tolist() == ["no variation left after adjustment"]


def test_a_job_that_cannot_fit_is_refused_with_its_size(cupy):
    with pytest.raises(gs.InputError, match=r"needs at least [\d.]+ GB"):
        cluster_run(memory=10**5)("cuda")


def test_batches_shrink_when_allocation_fails(emulator, monkeypatch):
    x, response = make_study("two_class", genes=600)
    roomy = gs.sam(x, response, backend="cuda")
    malloc, refused = MemoryPool.malloc, []

    def fragmented(pool, array):
        if array.nbytes > 2**20:
            refused.append(array.nbytes)
            raise emulator.cuda.memory.OutOfMemoryError
        malloc(pool, array)

    monkeypatch.setattr(MemoryPool, "malloc", fragmented)
    assert_array_equal(gs.sam(x, response, backend="cuda").genes["q_value"], roomy.genes["q_value"])
    assert refused


def test_a_budget_can_use_what_the_default_pool_has_cached(emulator, monkeypatch):
    wanted = cluster_run()("cuda")
    DEFAULT_POOL.free_all_blocks()
    monkeypatch.setattr(CARDS, "bytes", CARDS.bytes - free_on_card() + 2**24)
    emulator.zeros(free_on_card(), dtype=np.uint8)
    assert free_on_card() == 0
    assert_array_equal(cluster_run(memory=2**23)("cuda").genes["q_value"], wanted.genes["q_value"])


@pytest.mark.parametrize(("devices", "current"), [([1], 1), ([2, 1], 2), ([1, 0], 0)])
def test_only_the_named_devices_get_a_context(devices, current, emulator, monkeypatch):
    def first_use_of_cuda():
        cluster_run(genes=40, devices=devices)("cuda")
        return emulator.cuda.Device().id

    monkeypatch.setattr(CARDS, "opened", set())
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(first_use_of_cuda).result() == current
    assert CARDS.opened == set(devices)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y: gs.whiten(x),
        lambda x, y: gs.whiten(x.T, "cholesky", sample_axis=0),
        lambda x, y: gs.f_cat(x.T, y),
        lambda x, y: gs.f_car(x.T, y),
    ],
)
def test_whitening_works_where_its_array_lies(call, cupy):
    x, y = gs.simulate(60, 12, modules=1).data.values.to_numpy(), np.arange(12) % 2
    with cupy.cuda.Device(last := cupy.cuda.runtime.getDeviceCount() - 1):
        given = cupy.asarray(x), cupy.asarray(y)
    got = call(*given)
    assert cupy.cuda.Device().id == 0 and (got.ndim == 1 or got.device.id == last)
    assert_allclose(got if got.ndim == 1 else got.get(), call(x, y), rtol=1e-8)


def test_an_old_card_is_sent_to_cuda_12(emulator, monkeypatch):
    monkeypatch.setattr(CARDS, "capability", (7, 0))
    with installed(make_cupy()), pytest.raises(gs.InputError, match=r"capability 7\.0.*\[cuda12\]"):
        cluster_run()("cuda")


def test_a_numba_cuda_that_does_not_load_is_named_or_passed_over(emulator, monkeypatch, tmp_path):
    class Broken:
        def find_spec(self, name, *_):
            if name.endswith("cuda.python_kernel"):
                raise AttributeError("module 'numba.cuda.types' has no attribute 'NPDatetime'")

    def score(profile, y):
        return profile[0] * (y[0] + 1), 1.0

    (tmp_path / "numba_cuda.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "gpuscore.backends.cuda.python_kernel", raising=False)
    monkeypatch.setattr(sys, "meta_path", [Broken(), *sys.meta_path])
    x, response = emulator.asarray(np.random.default_rng(0).normal(size=(9, 8))), gs.TwoClass(np.arange(8) % 2)
    with pytest.raises(gs.InputError, match=r"NPDatetime.*python-scores"):
        gs.sam(x, response, statistic=score, backend="cuda")
    assert gs.sam(x, response, statistic=score, permutations=9).backend == "cpu"


def test_no_extra_ties_one_version_of_cuda_to_the_other():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for extra, needs in project["optional-dependencies"].items():
        versions = {found for need in needs for found in re.findall(r"(?:cuda|cu|cuda-\w+==)(1\d)", need)}
        assert versions == set(re.findall(r"cuda(\d+)", extra)), extra


def test_the_launcher_checks_arguments(cupy):
    device, rows = open_device(), cupy.zeros((4, 4), dtype=np.float32)
    good = {
        "rows": rows,
        "count": 4,
        "width": 4,
        "values": rows[0],
        "probes": 4,
        "counts": cupy.zeros(16, dtype=np.int32),
    }
    device.launch_threads("count_below", 16, **good)
    for bad in ({"rows": rows.T}, {"rows": rows.astype(float)}, {"rows": rows.get()}, {"spare": 1}):
        with pytest.raises(TypeError, match="count_below"):
            device.launch_threads("count_below", 16, **good | bad)
