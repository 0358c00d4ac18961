import errno
import os
import resource
import signal

import numpy as np
import pytest

from tenon.formats.tensor_files import write_arrays
from tenon.support.files import replacing

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(params=["unnamed", "named"])
def folder(request, tmp_path, monkeypatch):
    """With files that have no name until they are whole, and as on a file system without those."""
    if request.param == "named":
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)
    return tmp_path


@pytest.mark.parametrize("name", ["old.tenon", "old.npy", "old.npz", "old.safetensors", "old.pb"])
def test_a_write_that_runs_out_of_room_leaves_the_old_file(affine, folder, name):
    path = folder / name
    path.write_text("old")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        with pytest.raises(OSError, match=name) as raised:
            affine.save(path) if name == "old.tenon" else write_arrays(path, {"x": np.ones(9999)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert raised.value.errno == errno.EFBIG
    assert (list(folder.iterdir()), path.read_text()) == ([path], "old")


def test_a_kill_leaves_the_old_file(folder):
    path = folder / "old"
    path.write_text("old")
    if not (child := os.fork()):
        try:
            with replacing(path) as file:
                file.write(bytes(100_000))
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    assert path.read_text() == "old"


def test_a_link_and_the_permissions_stay(folder):
    path, link = folder / "private", folder / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
    assert sorted(folder.iterdir()) == [link, path]


def test_a_full_device_is_reported(affine):
    with pytest.raises(OSError, match=r"No space left.*/dev/full"):
        affine.save("/dev/full")
