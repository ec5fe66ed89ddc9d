"""The file appears whole or not at all, and an old one is lost only to a complete new one."""

import errno
import gc
import os
import signal
import stat
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.footprint import check_python, descriptors, mappings

import tensorfill

OLD = b"the old file"
SIZE = 3 << 20


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


def contents(folder):
    return {entry.name: entry.read_bytes() for entry in folder.iterdir()}


@pytest.fixture(params=["unnamed files", "hard links only", "neither"])
def path(request, tmp_path, monkeypatch):
    """On each kind of file system."""
    if request.param != "unnamed files":
        monkeypatch.delattr(os, "O_TMPFILE")
    if request.param == "neither":
        monkeypatch.setattr(os, "link", failing(errno.EPERM))
    return tmp_path / "x.npy"


def at_third_write(monkeypatch, action):
    write, calls = os.write, []

    def counted(file, data):
        calls.append(file)
        if len(calls) == 3:
            action()
        return write(file, data)

    monkeypatch.setattr(os, "write", counted)


def test_an_existing_file_is_kept_without_overwrite(path):
    tensorfill.full_file(path, 2, 1)
    with pytest.raises(FileExistsError, match="overwrite=True") as caught:
        tensorfill.full_file(path, 3, 2)
    assert caught.value.filename == str(path)
    assert np.load(path).tolist() == [1, 1]
    assert os.listdir(path.parent) == [path.name]


def test_a_file_that_appears_midway_is_kept(path, monkeypatch):
    at_third_write(monkeypatch, lambda: path.write_bytes(OLD))
    with pytest.raises(FileExistsError, match="overwrite=True"):
        tensorfill.full_file(path, SIZE, 1, "uint8")
    assert contents(path.parent) == {path.name: OLD}


def test_overwrite_keeps_the_mode_and_leaves_old_mappings_whole(path):
    old = tensorfill.full_file(path, 5000, 1)
    path.chmod(0o600)
    tensorfill.full_file(path, 2, old[:2] + 1, overwrite=True)
    assert np.load(path).tolist() == [2, 2]
    assert old.sum() == 5000
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert os.listdir(path.parent) == [path.name]


def test_a_new_file_follows_the_umask(path):
    before = os.umask(0o027)
    try:
        tensorfill.full_file(path, 2, 1)
    finally:
        os.umask(before)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_symbolic_link_is_in_the_way_and_overwrite_follows_it(path):
    path.symlink_to("real.npy")
    with pytest.raises(FileExistsError):
        tensorfill.full_file(path, 2, 1)
    for value in (1, 2):
        tensorfill.full_file(path, 1, value, overwrite=True)
        assert path.is_symlink()
        assert np.load(path.parent / "real.npy").tolist() == [value]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("", errno.ENOENT),
        ("missing/x.npy", errno.ENOENT),
        ("missing/", errno.EISDIR),
        ("folder", errno.EISDIR),
        ("pipe", errno.EEXIST),
        ("pipe/x.npy", errno.ENOTDIR),
        ("n" * 300, errno.ENAMETOOLONG),
    ],
    ids=lambda given: str(given)[:20],
)
def test_a_name_that_cannot_be_a_file(tmp_path, monkeypatch, name, code, overwrite):
    monkeypatch.chdir(tmp_path)
    os.mkdir("folder")
    os.mkfifo("pipe")
    with pytest.raises(OSError, match=rf"Errno {code}\]") as caught:
        tensorfill.full_file(name, 2, 1, overwrite=overwrite)
    assert caught.value.filename == name
    assert sorted(os.listdir()) == ["folder", "pipe"]
    assert Path("pipe").is_fifo()


def test_permissions(tmp_path):
    (tmp_path / "locked").mkdir(0o555)
    (tmp_path / "x.npy").write_bytes(OLD)
    (tmp_path / "x.npy").chmod(0o444)
    tmp_path.chmod(0o777)
    code = """
        import pytest

        tensorfill.full_file("first.npy", 2, 1)  # Imports, while the modules can be read.
        if os.geteuid() == 0:
            os.seteuid(65534)
        with pytest.raises(PermissionError, match="read-only"):
            tensorfill.full_file("x.npy", 2, 1, overwrite=True)
        with pytest.raises(PermissionError, match="locked/x.npy"):
            tensorfill.full_file("locked/x.npy", 2, 1)
    """
    check_python(code, cwd=tmp_path)
    assert (tmp_path / "x.npy").read_bytes() == OLD


def test_more_than_the_disk_holds_is_refused_before_any_is_taken(path, monkeypatch):
    monkeypatch.setattr(os, "posix_fallocate", lambda *_: pytest.fail("space was taken"))
    path.write_bytes(OLD)
    with pytest.raises(OSError, match=r"bytes are free.*needs 1,000,000,000,000,000,128") as caught:
        tensorfill.full_file(path, 10**18, 1, "uint8", overwrite=True)
    assert caught.value.errno == errno.ENOSPC
    assert contents(path.parent) == {path.name: OLD}


@pytest.mark.parametrize("had_file", [False, True])
@pytest.mark.parametrize("step", ["reserve", "write", "map", "sync", "ctrl-c"])
def test_a_failure_at_any_step_changes_nothing(path, monkeypatch, step, had_file):
    if had_file:
        path.write_bytes(OLD)
    before = contents(path.parent)
    no_space = failing(errno.ENOSPC)
    if step == "write":
        at_third_write(monkeypatch, no_space)
    elif step == "ctrl-c":
        at_third_write(monkeypatch, lambda: signal.default_int_handler(signal.SIGINT, None))
    else:
        call = {"reserve": "os.posix_fallocate", "map": "mmap.mmap", "sync": "os.fsync"}[step]
        monkeypatch.setattr(call, no_space)
    with pytest.raises(KeyboardInterrupt if step == "ctrl-c" else OSError):
        tensorfill.full_file(path, SIZE, 1, "uint8", overwrite=had_file)
    assert contents(path.parent) == before


def test_a_failed_rename_keeps_the_old_file(path, monkeypatch):
    path.write_bytes(OLD)
    monkeypatch.setattr(os, "replace", failing(errno.EBUSY))
    with pytest.raises(OSError, match="busy"):
        tensorfill.full_file(path, 3, 1, overwrite=True)
    assert contents(path.parent) == {path.name: OLD}


@pytest.mark.parametrize("value", [0, 7])
def test_a_file_system_that_neither_counts_nor_reserves_space(tmp_path, monkeypatch, value):
    monkeypatch.setattr(os, "fstatvfs", lambda _: SimpleNamespace(f_blocks=0))
    monkeypatch.setattr(os, "posix_fallocate", failing(errno.EOPNOTSUPP))
    tensorfill.full_file(tmp_path / "x.npy", SIZE, value, "uint8")
    assert (np.load(tmp_path / "x.npy") == value).all()
    assert (tmp_path / "x.npy").stat().st_blocks * 512 >= SIZE


def test_the_system_refuses_the_reservation(tmp_path):
    (tmp_path / "x.npy").write_bytes(OLD)
    code = """
        import resource, pytest

        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        with pytest.raises(OSError, match="too large; the file needs 1,048,704 bytes"):
            tensorfill.full_file("x.npy", 1 << 20, 1, "uint8", overwrite=True)
    """
    check_python(code, cwd=tmp_path)
    assert contents(tmp_path) == {"x.npy": OLD}


@pytest.mark.parametrize(
    ("name", "had_file", "is_unnamed", "status"),
    [
        ("SIGINT", True, True, 130),
        ("SIGTERM", True, True, -signal.SIGTERM),
        ("SIGKILL", True, True, -signal.SIGKILL),
        ("SIGKILL", False, True, -signal.SIGKILL),
        ("SIGKILL", True, False, -signal.SIGKILL),
    ],
)
def test_a_signal_midway_through_the_command(tmp_path, name, had_file, is_unnamed, status):
    if had_file:
        (tmp_path / "x.npy").write_bytes(OLD)
    before = contents(tmp_path)
    code = f"""
        import os, signal, sys
        from tensorfill._cli.main import main

        def write(file, data, write=os.write):
            if os.lseek(file, 0, os.SEEK_CUR) >= 1 << 20:
                signal.raise_signal(signal.{name})
            return write(file, data)

        os.write = write
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        if not {is_unnamed}:
            del os.O_TMPFILE
        sys.exit(main(["full", "1e6", "1", "-o", "x.npy", *["--overwrite"] * {had_file}]))
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (status, "")
    if not is_unnamed:
        (partial,) = tmp_path.glob(".tensorfill-*.partial")
        partial.unlink()
    assert contents(tmp_path) == before


def test_mappings_and_descriptors_stay_level_over_many_calls(path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    gc.collect()
    before = descriptors()
    for value in range(100):
        assert tensorfill.full_file(path, 5, value, overwrite=True)[4] == value
        with pytest.raises(FileExistsError):
            tensorfill.full_file(path, 5, 1)
        with pytest.raises(OSError, match="bytes are free"):
            tensorfill.full_file(path, 10**17, 1, overwrite=True)
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", failing(errno.EIO))
            with pytest.raises(OSError, match="Input/output"):
                tensorfill.full_file(path, 5, 1, overwrite=True)
    gc.collect()
    assert (descriptors(), mappings(str(path.parent))) == (before, 0)
    assert os.listdir(path.parent) == [path.name]
