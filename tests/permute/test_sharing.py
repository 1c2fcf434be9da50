"""Threads, several GPUs and a Dask cluster all give the tallies of one thread."""

import os
import signal
import threading
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
import pytest

import gpuscore as gs
from gpuscore.backends.cuda.permuter import DevicePermuter
from gpuscore.cli import main
from gpuscore.permute import dask as on_cluster
from tests.helpers import make_study
from tests.inference.test_guards import tiny_noisy_class


def difference(profile, y):
    total = 0.0
    for j in range(len(y)):
        total += profile[j] * (y[j] - 0.5)
    return total, 1.0


CALLS = {
    "tree": partial(gs.cluster_score, *make_study("covariates"), permutations=700),
    "sets": partial(gs.cluster_score, *make_study("survival"), clusters=np.arange(120) % 7, permutations=300),
    "enumerated": partial(gs.sam, *make_study("paired", samples=18)),
    "guarded": partial(gs.sam, *tiny_noisy_class(), permutations=300, min_fold_change=1.5),
    "cat": partial(gs.cat_score, *make_study("two_class"), clusters=np.arange(120) % 7, permutations=300),
    "car": partial(gs.car_score, *make_study("quantitative"), permutations=300),
}
ON_THE_CPU = CALLS | {
    "python": partial(gs.sam, *make_study("two_class"), statistic=difference, permutations=300),
    "supplied": partial(gs.sam, *make_study("one_class"), permutations=np.where(np.eye(20), -1, 1).repeat(9, axis=0)),
}


def assert_same(result, wanted):
    pd.testing.assert_frame_equal(result.genes, wanted.genes, check_exact=True)
    if getattr(wanted, "clusters", None) is not None:
        pd.testing.assert_frame_equal(result.clusters, wanted.clusters, check_exact=True)


@pytest.mark.parametrize("name", ON_THE_CPU)
def test_threads(name):
    assert_same(ON_THE_CPU[name](backend="cpu", threads=5), ON_THE_CPU[name](backend="cpu", threads=1))


@pytest.mark.parametrize("name", CALLS)
def test_several_devices(name, cupy):
    if (count := cupy.cuda.runtime.getDeviceCount()) < 2:
        pytest.skip("there is one GPU")
    shared = CALLS[name](devices=[1, 0])
    assert_same(shared, CALLS[name](backend="cuda"))
    assert shared.run["shared_with"] == ["GPU 0", "GPU 1"] and "'GPU 1'" in str(shared)
    assert cupy.cuda.Device().id == 0
    assert name != "tree" or len(CALLS[name](devices="all").run["shared_with"]) == min(count, 6)


def test_a_failure_on_one_device_ends_the_call(emulator, monkeypatch):
    tally = DevicePermuter.tally
    CALLS["tree"](devices="all")

    def fails_on_the_last(self, batch):
        if self.device.number == 2:
            raise RuntimeError("fell off the bus")
        return tally(self, batch)

    monkeypatch.setattr(DevicePermuter, "tally", fails_on_the_last)
    with pytest.raises(RuntimeError, match="bus"):
        CALLS["tree"](devices="all")
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gpuscore")]


def test_a_device_array_is_scored_where_it_lies(emulator):
    x, response = make_study("one_class")
    with emulator.cuda.Device(2):
        values = emulator.asarray(x.to_numpy())
    assert gs.sam(values, response, permutations=20).backend == "cuda"
    with pytest.raises(gs.InputError, match="must begin with 2"):
        gs.sam(values, response, devices=[0, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devices": [0, 3]}, "sees 3 GPUs"),
        ({"devices": [0, 0]}, "different GPU numbers"),
        ({"devices": []}, "list of"),
        ({"devices": 2}, "list of"),
        ({"devices": [-1]}, "at least 0"),
        ({"devices": [0], "backend": "cpu"}, "'cuda'"),
        ({"client": "somewhere:8786"}, "dask.distributed.Client"),
    ],
)
def test_bad_choices_are_refused(options, message, emulator):
    with pytest.raises(gs.InputError, match=message):
        CALLS["tree"](**options)


@contextmanager
def open_client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as opened:
        yield opened


@pytest.fixture(scope="module")
def client():
    with open_client() as opened:
        yield opened


@pytest.fixture
def own_client():
    """Dask does not always restart a killed worker, so no other test shares this cluster."""
    with open_client() as opened:
        yield opened


@pytest.mark.parametrize(("name", "backend"), [*((name, "cpu") for name in ON_THE_CPU), ("tree", "numpy")])
def test_dask_workers(name, backend, client):
    shared = ON_THE_CPU[name](client=client, backend=backend)
    assert_same(shared, ON_THE_CPU[name](backend=backend, threads=1))
    assert shared.run["shared_with"] and all(each.endswith(f"({backend})") for each in shared.run["shared_with"])


def test_the_data_go_to_each_worker_once_and_are_then_released(client):
    study = gs.simulate(20_000, 40)

    def fetched(dask_worker):
        return sum(key.startswith("unpack") for entry in dask_worker.transfer_incoming_log for key in entry["keys"])

    before = sum(client.run(fetched).values())
    shared = gs.sam(study.data, study.response, permutations=60_000, backend="cpu", client=client)
    assert len(shared.run["shared_with"]) == 2
    assert sum(client.run(fetched).values()) == before + 1  # The first had them from the scheduler.
    deadline = time.monotonic() + 30
    while any(client.has_what().values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_command_line_reaches_a_scheduler(client, capsys):
    assert main(["demo", "--permutations", "200", "--scheduler", client.scheduler.address]) == 0
    assert "Dask worker" in capsys.readouterr().out
    assert main(["demo", "--scheduler", "nonsense://127.0.0.1"]) == 2 and "Cannot reach" in capsys.readouterr().err


def test_a_closed_client_gives_a_message(client):
    closed = type(client)(client.scheduler.address, set_as_default=False)
    closed.close()
    with pytest.raises(gs.InputError, match="closed"):
        CALLS["tree"](client=closed)


def test_a_worker_with_another_version_is_refused(client, monkeypatch):
    monkeypatch.setattr(on_cluster, "__version__", "0.0")
    with pytest.raises(gs.InputError, match="Install the same"):
        CALLS["tree"](client=client)


@pytest.mark.parametrize("joins_late", [False, True])
def test_every_worker_must_have_this_version(joins_late, client, monkeypatch):
    def pretend(version):
        import gpuscore.permute.dask

        gpuscore.permute.dask.__version__ = version
        gpuscore.__version__ = gpuscore.version.__version__ if joins_late else version

    client.wait_for_workers(2)
    first, second = client.nthreads()
    monkeypatch.setattr(client, "submit", partial(client.submit, workers=[first]))
    monkeypatch.setattr(client, "map", partial(client.map, workers=[second if joins_late else first]))
    client.run(pretend, "0.0", workers=[second])
    try:
        with pytest.raises(gs.InputError, match=r"has gpuscore 0\.0"):
            CALLS["tree"](client=client)
    finally:
        client.run(pretend, gs.__version__)


@pytest.mark.parametrize("victims", [1, 2])
def test_killed_workers_change_nothing(victims, own_client, monkeypatch):
    """With both killed, the data are lost too, and their replacements must get them anew."""
    study = gs.simulate(2000, 40)
    call = partial(gs.cluster_score, study.data, study.response, permutations=400_000, backend="cpu")
    client = own_client
    client.wait_for_workers(2, timeout=60)
    processes, add, arrived = list(client.run(os.getpid).values()), on_cluster.Totals.add, []

    def add_and_kill(totals, tally):
        arrived.append(len(tally.maxima))
        if len(arrived) == 4:
            for process in processes[:victims]:
                os.kill(process, signal.SIGKILL)
        add(totals, tally)

    wanted = call()
    monkeypatch.setattr(on_cluster, "Totals", type("Watched", (on_cluster.Totals,), {"add": add_and_kill}))
    assert_same(call(client=client), wanted)
    assert sum(arrived) == 400_000 and len(set(processes) - set(client.run(os.getpid).values())) == victims
