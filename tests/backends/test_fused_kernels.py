"""The tensor-core kernels against `numpy`, and how a card chooses between them and the tiled ones."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuscore as gs
from gpuscore.backends.cuda import fused_permuter, kernel_choice, sources, transfers
from gpuscore.backends.cuda.device import Device, open_device
from gpuscore.backends.cuda.fused_plan import choose_walk_shape
from gpuscore.backends.cuda.fused_search import FusedSearch
from gpuscore.backends.cuda.tensor_cores import MAX_COLUMN_COUNT
from gpuscore.cli import main
from tests.backends.test_backends import runner
from tests.backends.test_cuda import spilled_bytes
from tests.clusters.test_linkage import TIED, UNTIED, hard_shape
from tests.emulator.arrays import CARDS
from tests.emulator.fake_cupy import installed, make_cupy
from tests.helpers import along_a_genome, assert_agrees, force_fused_kernels, make_study, shaped_tree

PROJECTIONS = ["two_class", "quantitative", "one_class", "paired", "blocks", "covariates"]


@pytest.fixture
def launches(monkeypatch):
    """The names of the kernels that are launched outside a kernel's verification."""
    names, launch = set(), Device.launch

    def record_launch(device, kernel, *args, **given):
        names.add(kernel)
        launch(device, kernel, *args, **given)

    def choose_and_forget(device, name, verify_kernel, time_kernels):
        earlier_names = set(names)
        is_chosen = kernel_choice.choose_fused_kernel(device, name, verify_kernel, time_kernels)
        names.intersection_update(earlier_names)
        return is_chosen

    monkeypatch.setattr(Device, "launch", record_launch)
    for module in ("fused_permuter", "search"):
        monkeypatch.setattr(f"gpuscore.backends.cuda.{module}.choose_fused_kernel", choose_and_forget)
    return names


@pytest.fixture
def fused(cupy, launches, monkeypatch):
    if not (device := open_device()).has_tensor_cores:
        pytest.skip("the fused kernels need compute capability 8.0")
    monkeypatch.setattr(device, "kernel_choices", {name: True for name, used in device.kernel_choices.items() if used})
    with force_fused_kernels():
        yield launches


@pytest.mark.parametrize("design", PROJECTIONS)
@pytest.mark.parametrize("analysis", [gs.sam, gs.cluster_score])
def test_fused_walk_agrees_for_every_design(analysis, design, fused):
    result = assert_agrees(runner(analysis, *make_study(design, genes=150), permutations=40), "cuda")
    assert result.run["fused_kernels"] == ["fused_search"] * (analysis is gs.cluster_score) + ["fused_walk"]
    assert "fused_walk" in fused and ("fused_misses" in fused) == (analysis is gs.sam)


@pytest.mark.parametrize("analysis", [gs.sam, gs.cluster_score])
@pytest.mark.parametrize(
    ("genes", "samples", "permutations"),
    [(1, 9, 5), (2, 7, 1), (3, 17, 513), (1030, 8, 33), (20, 100, 17), (9, 129, 17)],
)
def test_fused_walk_agrees_on_awkward_sizes(analysis, genes, samples, permutations, fused):
    assert_agrees(runner(analysis, *make_study("quantitative", genes, samples), permutations=permutations), "cuda")
    assert "fused_walk" in fused


@pytest.mark.parametrize("shape", ["comb", "balanced", "random"])
def test_streams_start_from_their_ancestors(shape, fused):
    x, response = make_study("two_class", genes=250, samples=12)
    assert_agrees(runner(gs.cluster_score, x, response, clusters=shaped_tree(250, shape), permutations=30), "cuda")
    assert "fused_walk" in fused


def test_fused_walk_agrees_on_a_forest_and_on_ranks(fused):
    x, response, places = along_a_genome(genes=200, samples=14)
    assert_agrees(runner(gs.cluster_score, x, response, clusters=gs.regions(manifest=places), permutations=30), "cuda")
    assert_agrees(runner(gs.cluster_score, x, response, ranks=True, permutations=30), "cuda")
    assert "fused_walk" in fused


@pytest.mark.parametrize("design", ["two_class", "one_class"])
def test_fused_walk_loses_no_tie(design, fused):
    """With three values and eight samples, most permuted scores equal an observed one."""
    x, response = np.random.default_rng(0).integers(0, 3, (200, 8)) / 10, make_study(design, samples=8)[1]
    assert_agrees(runner(gs.sam, x, response, s0=0.05, permutations=300, null="permute"), "cuda")
    assert "fused_walk" in fused


@pytest.mark.parametrize("s0", [0, 1e7])
def test_scores_outside_the_range_of_float16_are_counted(s0, fused):
    x = np.random.default_rng(0).standard_normal((30, 8))
    x[0], x[1] = [1, 1, 1, 1, 3, 3, 3, 3], [1, 3, 1, 3, 1, 3, 1, 3]
    run = partial(gs.sam, x, gs.TwoClass(list("aaaabbbb")), s0=s0)
    actual, expected = (run(backend=backend).genes for backend in ("cuda", "cpu"))
    np.testing.assert_allclose(actual[["p_value", "q_value", "p_fwer"]], expected[["p_value", "q_value", "p_fwer"]])
    assert "fused_walk" in fused


@pytest.mark.parametrize("shape", UNTIED + TIED)
def test_fused_search_gives_the_exact_tree(shape, fused):
    x = hard_shape(shape, 203)
    assert_array_equal(gs.linkage(x, backend="cuda"), gs.linkage(x, backend="numpy"))
    assert "fused_search" in fused


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90", "sm_120"])
@pytest.mark.parametrize("sample_count", [48, 128, MAX_COLUMN_COUNT])  # The most for each shape.
def test_fused_kernels_compile_without_spills(sample_count, architecture):
    walk, search = choose_walk_shape(sample_count), FusedSearch.for_width(None, sample_count).shape
    for file, constants in (
        ("fused_walk.cu", walk.get_constants(has_tree=True)),
        ("fused_search.cu", search.get_constants()),
    ):
        assert spilled_bytes(sources.specialize_source(file, constants), architecture, ftz=True, no_cache=True) == 0


@pytest.mark.parametrize(
    ("kernel", "correct", "faulty"),
    [
        ("fused_walk", "+ corrections[i / 2][i % 2 * 2 + side]", ""),
        ("fused_walk", "stack[(level + 1) * THREAD_COUNT] = best", "best"),
        ("fused_search", "struct alignas(8) Candidate", "#error"),
        ("fused_search", "2 * (owner % 4)", "owner % 4"),
    ],
)
def test_a_faulty_fused_kernel_is_not_used(kernel, correct, faulty, emulator, launches):
    assert correct in sources.source(f"{kernel}.cu")
    with installed(make_cupy(lambda source: source.replace(correct, faulty))), force_fused_kernels():
        assert_agrees(runner(gs.cluster_score, *make_study("two_class", samples=12), permutations=20), "cuda")
    assert launches & {"fused_walk", "fused_search"} == {"fused_walk", "fused_search"} - {kernel}


def test_a_card_without_tensor_cores_takes_tiles(emulator, launches, monkeypatch):
    monkeypatch.setattr(CARDS, "capability", (7, 5))
    with installed(make_cupy()), force_fused_kernels():
        gs.cluster_score(*make_study("two_class"), permutations=20, backend="cuda")
    assert "walk_plain" in launches and not launches & {"fused_walk", "fused_search"}


@pytest.mark.parametrize("speedup", [0.5, 2])
def test_the_faster_kernel_is_chosen_once(speedup, emulator, launches, monkeypatch, tmp_path, capsys):
    def run_in_new_process():
        launches.clear()
        monkeypatch.setattr(open_device(), "kernel_choices", {})
        gs.sam(*make_study("two_class", samples=12), permutations=20, null="permute", backend="cuda")
        return "fused_walk" in launches

    seconds = [1, speedup]
    monkeypatch.setattr(fused_permuter, "MIN_FUSED_SCORES", 0)
    monkeypatch.setattr(fused_permuter, "time_warm_call", lambda device, call: call() and seconds.pop(0))
    monkeypatch.setattr(kernel_choice, "get_cache_directory", lambda: tmp_path)
    assert run_in_new_process() == run_in_new_process() == (speedup > 1)
    main(["info"])
    verdict = "used, 2.0" if speedup > 1 else "not used, 0.5"
    assert f"fused_walk of genes, 16 samples: {verdict} times as fast" in capsys.readouterr().out


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("threads", [1, 5])
def test_transfers_in_chunks_change_nothing(order, threads, cupy, monkeypatch):
    x, response = make_study("two_class", 301, 13)
    run = partial(gs.cluster_score, np.asarray(x, order=order), response, permutations=20, backend="cuda")
    expected = run()
    monkeypatch.setattr(transfers, "CHUNK_BYTES", 1024)
    actual = run(threads=threads)
    assert_array_equal(actual.values, x)
    assert actual.genes.equals(expected.genes) and actual.nodes.equals(expected.nodes)
