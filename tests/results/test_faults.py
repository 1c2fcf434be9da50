"""Saving in spite of kills, full disks, other writers and other people's files."""

import errno
import itertools
import json
import os
import shutil
import signal
import stat
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import filelock
import numpy as np
import pytest

import gpuscore as gs
from gpuscore.cli import main, run_as_program
from gpuscore.io import atomic
from gpuscore.report import page
from gpuscore.results import folder as folders
from gpuscore.results.base import Result
from gpuscore.results.folder import REPORT_OPENING

resource = pytest.importorskip("resource", reason="these tests fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

OUT = Path("out")
STUDY = gs.simulate(20, 12, modules=2, module_size=5, effect=4)
COMMAND = ["sam", "x.tsv", "--one-class", "--out", "out", "--permutations", "20", "--no-progress", "--threads", "1"]


@cache
def result(seed):
    return gs.cluster_score(STUDY.data.values * seed, STUDY.response, permutations=99, seed=seed)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """An empty folder to work in, and a report that takes no time to draw."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(
        page, "render_report", lambda result, *_: REPORT_OPENING + b"seed %d " % result.run["settings"]["seed"] * 3000
    )


@pytest.fixture(params=["exchange", "two renames"])
def either_way(request, monkeypatch):
    if request.param == "two renames":
        monkeypatch.setattr(atomic, "exchange_paths", lambda first, second: False)


@pytest.fixture
def quick_saves(monkeypatch):
    """For tests that save hundreds of times. Every table takes the same calls, so one stands for all."""
    monkeypatch.setattr(gs.ClusterResult, "_tables", lambda self, fdr: {"samples": self.samples.iloc[:, :0]})
    monkeypatch.setattr(Result, "summary", lambda self, fdr: str(self.run["settings"]))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def contents(folder=OUT):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def seed_of(folder=OUT):
    return gs.load(folder).run["settings"]["seed"]


def in_child(action):
    """The exit status of a forked child that does this, or minus the signal that ended it."""
    if not (child := os.fork()):
        status = 70
        try:
            status = action()
        except SystemExit as leaving:
            status = leaving.code
        finally:
            os._exit(status if isinstance(status, int) else 0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def at_call(nth, fault, action):
    """For a child: does `action`, with `fault` just before its nth call that opens or changes a file."""
    calls = itertools.count(1)

    def hook(event, args):
        if event.startswith(("open", "os.", "shutil.", "fcntl.", "ctypes.dlopen")):
            reads_metadata = event in ("os.scandir", "os.listdir", "os.listxattr", "os.getxattr", "os.kill")
            if not reads_metadata and next(calls) == nth:
                fault()

    sys.addaudithook(hook)
    status = action()
    return 99 if next(calls) <= nth else status


def each_interruption(fault, action):
    """The child's status with the fault at each call in turn. The working folder starts the same each time."""
    shutil.copytree(".", "../start")
    for nth in itertools.count(1):
        if (status := in_child(lambda nth=nth: at_call(nth, fault, action))) == 99:
            return
        yield status
        for entry in Path().iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        shutil.copytree("../start", ".", dirs_exist_ok=True)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def no_space():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def fail_without_locks(*args, **options):
    raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))


def save(seed, folder=OUT):
    return result(seed).save(folder, export="gmt" if seed == 1 else (), report=True, threads=1)


def old_and_new():
    """Leaves the old result in place, with litter that must outlive whatever follows."""
    wanted = [contents(save(seed, f"../{seed}")) | {".DS_Store": b"view"} for seed in (1, 2)]
    (save(1) / ".DS_Store").write_text("view")
    return wanted


def test_a_kill_at_each_call_leaves_the_old_result_or_the_new(either_way, quick_saves):
    old, new = old_and_new()
    seen = []
    for status in each_interruption(kill, lambda: save(2)):
        assert status == -signal.SIGKILL
        seen.append(seed_of())
        assert contents() | {".DS_Store": b"view"} == (old, new)[seen[-1] - 1]
        assert contents(save(2)) == new and os.listdir() == ["out"]
    assert seen == sorted(seen) and seen.count(1) > 15 and seen.count(2) > 5


def test_a_failure_at_each_call_changes_nothing_or_is_harmless(either_way, quick_saves):
    old, new = old_and_new()

    def refused():
        try:
            save(2)
        except gs.InputError as error:
            return 2 if "No space left on device. Nothing was changed" in str(error) else 70

    statuses = []
    for status in each_interruption(no_space, refused):
        statuses.append(status)
        assert contents() == old if status else contents() | {".DS_Store": b"view"} == new
    assert set(statuses) == {0, 2}


def test_a_killed_export_never_leaves_a_tree_with_the_wrong_matrix(quick_saves):
    def pair():
        return [path.exists() and path.read_bytes() for path in (Path("tree.cdt"), Path("tree.gtr"))]

    other = gs.cluster_score(STUDY.data.values[::-1], STUDY.response, permutations=9)
    other.to_treeview("tree")
    new = pair()
    result(1).to_treeview("tree")
    old, seen = pair(), []
    assert old[0] != new[0] and old[1] != new[1]
    for _ in each_interruption(kill, lambda: other.to_treeview("tree")):
        seen.append(pair())
        assert seen[-1] in (old, new, [old[0], False], [new[0], False])
    assert old in seen and new in seen


def test_a_killed_report_does_not_block_the_next_save(quick_saves):
    old = contents(save(1))
    for _ in each_interruption(kill, lambda: result(1).report(OUT)):
        assert (OUT / "report.html").read_bytes() == old["report.html"]
        assert contents(save(1)) == old


def killed_between_the_renames(monkeypatch):
    save(1)
    with monkeypatch.context() as patch:
        rename = os.rename
        patch.setattr(atomic, "exchange_paths", lambda first, second: False)
        patch.setattr(os, "rename", lambda source, to: kill() if Path(to).name == "out" else rename(source, to))
        assert in_child(lambda: save(2)) == -signal.SIGKILL and not OUT.exists()


def test_a_folder_that_was_set_aside_returns_though_a_script_made_it_anew(monkeypatch):
    killed_between_the_renames(monkeypatch)
    OUT.mkdir()
    assert main(["report", "out"]) == 0 and seed_of() == 1 and os.listdir() == ["out"]


def test_a_folder_that_cannot_be_put_back_is_named_and_loads(monkeypatch):
    killed_between_the_renames(monkeypatch)
    monkeypatch.setattr(os, "rename", lambda source, to: no_space())
    with pytest.raises(gs.InputError, match=r"What it held is in .*old-"):
        save(2)
    assert seed_of() == 1


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("out", lambda each, path: each.save(path, export=["xlsx", "cdt"], report=True)),
        ("a.xlsx", Result.to_excel),
        ("a.cdt", gs.ClusterResult.to_treeview),
        ("a.gmt", gs.ClusterResult.to_gmt),
        ("a.html", Result.report),
    ],
)
def test_a_full_disk_changes_nothing(name, write):
    def with_room(size):
        complaints = []
        sys.unraisablehook = complaints.append
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        with pytest.raises(gs.InputError, match=f"^Cannot write {name}: File too large. Nothing was changed.$"):
            write(result(2), name)
        return len(complaints)

    write(result(1), name)
    before = contents(".")
    largest = max(len(each) for each in before.values() if each)
    for size in (largest // 20, largest * 3 // 4):
        assert in_child(lambda size=size: with_room(size)) == 0 and contents(".") == before


def test_a_failed_first_save_leaves_no_folders(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: no_space())
    with pytest.raises(gs.InputError, match="Nothing was changed"):
        save(1, "a/b/out")
    assert not os.listdir()


@pytest.mark.parametrize("locks", [True, False])
def test_writers_and_a_reader_at_once(locks, either_way, quick_saves, monkeypatch):
    wanted = {seed: contents(save(seed)) for seed in (1, 2)}
    if not locks:
        monkeypatch.setattr(filelock.FileLock, "acquire", fail_without_locks)

    def write(seed):
        with suppress(*[] if locks else [gs.InputError]):
            save(seed)

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, seed) for seed in (1, 2) * 6]
        while locks and not all(writer.done() for writer in writers):
            loaded = gs.load(OUT)
            assert loaded.values.equals(result(loaded.run["settings"]["seed"]).values)
        for writer in writers:
            writer.result()
    assert wanted[seed_of()] == contents()


def test_a_load_that_a_save_overtakes_gives_one_result(monkeypatch):
    save(1)
    read, overtaking = folders._read_record, [lambda: save(2)]

    def overtaken(folder):
        record = read(folder)
        while overtaking:
            overtaking.pop()()
        return record

    monkeypatch.setattr(folders, "_read_record", overtaken)
    loaded = gs.load(OUT)
    assert loaded.run["settings"]["seed"] == 2 and loaded.values.equals(result(2).values)


def test_a_writer_says_that_it_waits(monkeypatch):
    told = threading.Event()
    monkeypatch.setattr(atomic, "_SILENT_WAIT_SECONDS", 0.1)
    monkeypatch.setattr(atomic, "tell", lambda message: told.set())
    with ThreadPoolExecutor(1) as pool, atomic.hold_lock(Path(".out.gpuscore-lock"), OUT):
        pool.submit(save, 1)
        assert told.wait(30) and not OUT.exists()
    assert seed_of() == 1


def test_a_report_does_not_join_the_tables_of_a_later_save():
    loaded = gs.load(save(1))
    before = contents(save(2))
    for overtaken in (loaded, result(1)):
        with pytest.raises(gs.InputError, match="now holds another result"):
            overtaken.report(OUT)
    assert contents() == before


@pytest.mark.parametrize("name", ["Thumbs.db", "desktop.ini", "._genes.tsv", "~$tables.xlsx", ".ipynb_checkpoints/a"])
def test_litter_is_carried_over(name):
    (OUT / name).parent.mkdir(parents=True)
    (OUT / name).write_text("litter")
    save(1)
    assert seed_of(save(2)) == 2 and (OUT / name).read_text() == "litter"


@pytest.mark.parametrize("name", [".notes", "tables.xlsx", "report.html", "genes.tsv/mine", "run.json"])
def test_a_file_of_the_users_is_refused_whatever_its_name(name):
    (save(1) / Path(name).parts[0]).unlink(missing_ok=True)
    (OUT / name).parent.mkdir(exist_ok=True)
    (OUT / name).write_text("mine")
    before = contents(".")
    with pytest.raises(gs.InputError, match=Path(name).parts[0]):
        save(2)
    assert contents(".") == before


def test_files_that_arrive_at_the_last_moment_are_kept(either_way, monkeypatch):
    def after_the_last_check(first, second, exchange=atomic.exchange_paths):
        for name in ("notes.txt", "modules.gmt"):
            (OUT / name).write_text(f"my {name}")
        return exchange(first, second)

    save(2)
    monkeypatch.setattr(atomic, "exchange_paths", after_the_last_check)
    assert seed_of(save(1)) == 1 and {b"my notes.txt", b"my modules.gmt"} < set(contents().values())


@pytest.mark.parametrize("mode", [0o2770, 0o750])
def test_a_folder_keeps_its_group_and_modes(mode, either_way):
    group = 54321 if os.geteuid() == 0 else max(os.getgroups(), key=lambda each: each != os.getegid())
    os.chown(save(2), -1, group)
    OUT.chmod(mode)
    (OUT / "samples.tsv").chmod(0o600)
    save(1)
    assert {path.stat().st_gid for path in (OUT, *OUT.iterdir())} == {group}
    assert [stat.S_IMODE(path.stat().st_mode) for path in (OUT, OUT / "samples.tsv")] == [mode, 0o600]


def test_links_and_long_names_are_written_through():
    long = "x" * 250
    for link, target, write in (("folder", long, result(1).save), ("file", long + ".gmt", result(1).to_gmt)):
        Path(link).symlink_to(target)
        write(link)
        write(link)
        assert Path(link).is_symlink() and Path(target).exists()


def test_a_scratch_folder_that_is_a_link_is_not_followed():
    Path("mine/draft-1").mkdir(parents=True)
    Path(".out.gpuscore-save").symlink_to("mine")
    with pytest.raises(gs.InputError, match="in the way"):
        save(1)
    assert os.listdir("mine") == ["draft-1"]


@pytest.mark.parametrize("method", ["save", "report", "to_excel", "to_gmt", "to_treeview", "load"])
def test_bad_arguments_are_refused(method):
    call = gs.load if method == "load" else getattr(result(1), method)
    Path("file").touch()
    calls = [(path, {}) for path in (None, 3, b"out", ["out"], "a\0b", "file/a", "x" * 300)]
    if method != "load":
        calls += [("a", {"fdr": fdr}) for fdr in ("5%", 5, np.nan)]
    if method == "save":
        calls += [("a", {name: value}) for name in ("export", "report", "threads") for value in (1.5, "docx", [None])]
    for path, options in calls + [(".", {})] * (method != "report"):
        with pytest.raises(gs.InputError):
            call(path, **options)
    assert os.listdir() == ["file"]


def test_an_export_replaces_only_regular_files():
    os.mkfifo("pipe")
    Path("tree.gtr/mine").mkdir(parents=True)
    for write, path in ((result(1).to_gmt, "pipe"), (result(1).to_treeview, "tree.cdt")):
        with pytest.raises(gs.InputError, match="Name another file"):
            write(path)
    assert sorted(contents(".")) == ["pipe", "tree.gtr", "tree.gtr/mine"]


@pytest.mark.parametrize("edit", [{"analysis": "sam"}, {"analysis": None}, {"files": 3}, {"format_version": "1"}])
def test_a_damaged_record_is_called_so(edit):
    record = save(1) / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | edit))
    with pytest.raises(gs.InputError, match="damaged"):
        gs.load(OUT)


@pytest.fixture
def saved_by_a_command(capsys):
    STUDY.data.values.to_csv("x.tsv", sep="\t")
    assert main(COMMAND) == 0 and f"Open {OUT / 'report.html'}" in capsys.readouterr().out
    return contents(".")


def test_a_command_saves_nothing_without_its_report(saved_by_a_command, monkeypatch, capsys):
    monkeypatch.setattr(page, "render_report", lambda *_: no_space())
    assert main([*COMMAND, "--seed", "2"]) == 2 and "Nothing was changed" in capsys.readouterr().err
    assert contents(".") == saved_by_a_command


def test_a_terminated_command_tidies_up(saved_by_a_command, monkeypatch):
    monkeypatch.setattr(page, "render_report", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert in_child(lambda: main([*COMMAND, "--seed", "2"])) == 128 + signal.SIGTERM
    assert contents(".") == saved_by_a_command and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no full device")
@pytest.mark.parametrize("errors", ["../errors", "/dev/full"])
def test_output_to_a_full_disk(errors, saved_by_a_command):
    def run():
        with open("/dev/full", "w") as sys.stdout, open(errors, "w") as sys.stderr:  # Closing flushes, as exit does.
            sys.argv = ["gpuscore", *COMMAND, "--seed", "2"]
            return run_as_program()

    assert in_child(run) == 1 and seed_of() == 2
    told = "gpuscore: error: cannot print the output: No space left on device. out was written in full.\n"
    assert errors == "/dev/full" or Path(errors).read_text() == told
