"""The file appears whole or not at all, and an old one is lost only to a complete new one."""

import errno
import fcntl
import gc
import os
import signal
import stat
import struct
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.footprint import check_python, descriptors, mappings

import tensorfill
from tensorfill._large import disk, draft

pytestmark = pytest.mark.slow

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


ACCESS_ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"


def share_with_one_user(path, attribute):
    """Let the owner and one other user read and write, but not the group. Return the list."""
    no_id = 2**32 - 1
    entries = [(1, 6, no_id), (2, 6, os.getuid()), (4, 0, no_id), (16, 6, no_id), (32, 0, no_id)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(path, attribute, acl)
    except (AttributeError, OSError):
        pytest.skip("this file system has no access control lists")
    return acl


def test_overwrite_keeps_the_access_control_list(path):
    path.write_bytes(OLD)
    acl = share_with_one_user(path, ACCESS_ACL)
    tensorfill.full_file(path, 2, 1, overwrite=True)
    assert os.getxattr(path, ACCESS_ACL) == acl


def test_overwrite_does_not_add_the_folders_access_control_list(path):
    path.write_bytes(OLD)
    path.chmod(0o640)
    share_with_one_user(path.parent, DEFAULT_ACL)
    tensorfill.full_file(path, 2, 1, overwrite=True)
    assert ACCESS_ACL not in os.listxattr(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_the_group_gains_nothing_from_a_list_that_cannot_be_kept(path, monkeypatch):
    path.write_bytes(OLD)
    share_with_one_user(path, ACCESS_ACL)
    monkeypatch.setattr(os, "setxattr", failing(errno.EINVAL))
    tensorfill.full_file(path, 2, 1, overwrite=True)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_another_group_does_not_get_the_old_groups_rights(path):
    path.write_bytes(OLD)
    old = SimpleNamespace(st_mode=0o664, st_uid=-1, st_gid=-1)  # fchown changes nothing for -1.
    with path.open("rb") as file:
        draft._inherit_access(file.fileno(), str(path), old)
    assert stat.S_IMODE(path.stat().st_mode) == 0o644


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


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize("last", ["old.npy", "pipe", "new.npy"])
@pytest.mark.parametrize(
    ("first", "error"), [("missing", FileNotFoundError), ("old.npy", NotADirectoryError)]
)
def test_a_path_that_the_system_cannot_follow(tmp_path, first, error, last, is_linked, overwrite):
    (tmp_path / "old.npy").write_bytes(OLD)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to(f"{first}/../{last}")
    name = tmp_path / ("link" if is_linked else f"{first}/../{last}")
    with pytest.raises(FileExistsError if is_linked and not overwrite else error):
        tensorfill.full_file(name, 2, 1, overwrite=overwrite)
    assert sorted(os.listdir(tmp_path)) == ["link", "old.npy", "pipe"]
    assert (tmp_path / "old.npy").read_bytes() == OLD
    assert (tmp_path / "pipe").is_fifo()


def test_links_that_lead_to_no_files_name(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    os.symlink("new/", tmp_path / "folder")
    with open(tmp_path / "gone", "wb") as gone:
        os.unlink(gone.name)
        names = {
            tmp_path / "loop": errno.ELOOP,
            tmp_path / "folder": errno.EISDIR,
            f"/proc/self/fd/{gone.fileno()}": errno.ENOENT,
        }
        for name, code in names.items():
            with pytest.raises(OSError, match=rf"Errno {code}\]"):
                tensorfill.full_file(name, 2, 1, overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["folder", "loop"]


def test_the_memmap_names_the_file_that_was_written(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "link").symlink_to("a/b")
    result = tensorfill.full_file(tmp_path / "link/../x.npy", 2, 1)
    assert os.path.samefile(result.filename, tmp_path / "a/x.npy")


def test_a_pipe_that_appears_midway_is_kept(path, monkeypatch):
    at_third_write(monkeypatch, lambda: os.mkfifo(path))
    with pytest.raises(FileExistsError, match="Not a regular file"):
        tensorfill.full_file(path, SIZE, 1, "uint8", overwrite=True)
    assert path.is_fifo()
    assert os.listdir(path.parent) == [path.name]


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
    monkeypatch.setattr(disk, "_allocate", lambda *_: pytest.fail("space was taken"))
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
    elif step == "reserve":
        monkeypatch.setattr(disk, "_allocate", no_space)
    else:
        monkeypatch.setattr({"map": "mmap.mmap", "sync": "os.fsync"}[step], no_space)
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
    monkeypatch.setattr(disk, "_allocate", failing(errno.EOPNOTSUPP))
    tensorfill.full_file(tmp_path / "x.npy", SIZE, value, "uint8")
    assert (np.load(tmp_path / "x.npy") == value).all()
    assert (tmp_path / "x.npy").stat().st_blocks * 512 >= SIZE


def test_the_c_library_does_not_stand_in_for_a_missing_fallocate(tmp_path):
    # The child's seccomp filter answers as such a file system does, so the C library is real.
    code = """
        import ctypes, errno, struct
        from tensorfill._large import disk

        number = {"x86_64": 285, "aarch64": 47}[os.uname().machine]
        load_number, jump_if_equal, answer, refuse, allow = 0x20, 0x15, 6, 0x50000, 0x7FFF0000
        steps = [
            (load_number, 0, 0, 0),
            (jump_if_equal, 0, 1, number),
            (answer, 0, 0, refuse | errno.EOPNOTSUPP),
            (answer, 0, 0, allow),
        ]
        rules = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
        prctl, no_new_privileges, set_seccomp = ctypes.CDLL(None).prctl, 38, 22
        assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
        program = struct.pack("HP", len(steps), ctypes.addressof(rules))
        assert prctl(set_seccomp, ctypes.c_ulong(2), program) == 0

        with open("probe", "w+b") as file:
            assert not disk.reserve_space(file.fileno(), 1 << 20)
        assert os.stat("probe").st_size == 0
        tensorfill.full_file("x.npy", 1 << 20, 0, "uint8")
    """
    check_python(code, cwd=tmp_path)
    assert np.load(tmp_path / "x.npy").tobytes() == bytes(1 << 20)


@pytest.mark.parametrize(
    ("refusal", "expected"), [(None, ["full", "full"]), (errno.ENOTSUP, ["fsync", "fsync"])]
)
def test_macos_syncs_the_file_and_its_folder_past_the_drives_cache(
    tmp_path, monkeypatch, refusal, expected
):
    calls = []
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin", version_info=(3, 13)))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", "full", raising=False)
    record = failing(refusal) if refusal else lambda _, command: calls.append(command)
    monkeypatch.setattr(fcntl, "fcntl", record)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    tensorfill.full_file(tmp_path / "x.npy", 2, 1)
    assert calls == expected
    monkeypatch.setattr(fcntl, "fcntl", failing(errno.EIO))
    with pytest.raises(OSError, match="Input/output"):
        tensorfill.full_file(tmp_path / "y.npy", 2, 1)
    assert os.listdir(tmp_path) == ["x.npy"]


def test_macos_trusts_the_free_space_only_where_python_counts_it_in_64_bits(tmp_path, monkeypatch):
    wrapped = SimpleNamespace(f_blocks=9, f_bavail=1, f_frsize=4096)
    monkeypatch.setattr(os, "fstatvfs", lambda _: wrapped)
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", fcntl.F_GETFD, raising=False)
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin", version_info=(3, 12)))
    assert tensorfill.full_file(tmp_path / "x.npy", SIZE, 1, "uint8").tobytes() == b"\1" * SIZE
    disk.sys.version_info = (3, 13)
    with pytest.raises(OSError, match="4,096 bytes are free"):
        tensorfill.full_file(tmp_path / "y.npy", SIZE, 1, "uint8")


def test_ctrl_c_after_the_rename_leaves_the_whole_new_file(path, monkeypatch):
    def interrupted(*names, replace=os.replace):
        replace(*names)
        raise KeyboardInterrupt

    path.write_bytes(OLD)
    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tensorfill.full_file(path, SIZE, 1, "uint8", overwrite=True)
    assert np.load(path).tobytes() == b"\1" * SIZE
    assert os.listdir(path.parent) == [path.name]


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
