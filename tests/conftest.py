import gc
import shutil
from functools import cache, partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from benchmarks import common
from gpuscore._util.jit import compile_notice
from gpuscore.backends import selection
from gpuscore.backends.cuda import kernel_choice
from gpuscore.backends.cuda.device import Unavailable, open_device
from tests.emulator.fake_cupy import installed, make_cupy

settings.register_profile(
    "quick", derandomize=True, max_examples=15, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
# As the command does. With so many modules loaded, frequent collections take a good part of the time.
gc.set_threshold(200_000)


@cache
def has_gpu():
    try:
        open_device()
    except Unavailable:
        return False
    return True


@cache
def emulated_cupy():
    return make_cupy()


def pytest_collection_modifyitems(items):
    for item in items:
        if "cupy" in item.fixturenames or (
            getattr(item, "callspec", None) and "cuda" in map(str, item.callspec.params.values())
        ):
            item.add_marker(pytest.mark.cuda)


@pytest.fixture
def emulator(monkeypatch):
    """The emulated CuPy, even where there is a GPU."""
    if not shutil.which("g++"):
        pytest.skip("the CUDA emulator needs g++")
    with installed(emulated_cupy()) as cupy:
        yield cupy


@pytest.fixture
def cupy(request):
    """The real CuPy if a GPU works, and the emulated one if not."""
    return open_device().cp if has_gpu() else request.getfixturevalue("emulator")


@pytest.fixture(autouse=True)
def small_jobs_stay_on_the_cpu(monkeypatch):
    """Otherwise "auto" would depend on whether an earlier test had opened a device."""
    monkeypatch.setattr(selection, "_WARM_START", selection._COLD_START)


@pytest.fixture(autouse=True, scope="session")
def isolate_kernel_timings(tmp_path_factory):
    """Timings of toy jobs must not decide which kernels the user's card runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel_choice, "get_cache_directory", partial(Path, tmp_path_factory.mktemp("timings")))
        yield


@pytest.fixture(autouse=True)
def compiling_is_not_announced(monkeypatch):
    """Otherwise what a test finds on stderr would depend on Numba's cache."""
    monkeypatch.setattr(compile_notice, "_said", True)


def _open(request):
    if request.param == "cuda":
        request.getfixturevalue("cupy")
    return request.param


@pytest.fixture(params=["numpy", "cpu", "cuda"])
def backend(request):
    return _open(request)


@pytest.fixture(params=["cpu", "cuda"])
def fast_backend(request):
    return _open(request)


def shared_path(name):
    if not (common.SHARED / name).exists():
        pytest.skip(f"the public data {name} are not beside the checkout")
    return common.SHARED / name


def data_folder(name):
    return shared_path(f"data/{name}")


def real_data(name):
    data_folder(name)
    return common.real_data(name)
