import os
import signal
import subprocess
import sys

import pytest
from deployment.commands import call, wait_for
from running import ROOT

from flowmap_pipeline.runner import launch, summary
from flowmap_pipeline.runner.job import ENGINE_VARIABLE

SCRIPT = """
import os, time
from flowmap_pipeline.runner.job import Output, run

def main(out: Output) -> None:
    out.write_text("half")
    {then}

run(main)
"""


def job(folder, then):
    (folder / "script.py").write_text(SCRIPT.format(then=then))
    words = ["script.py", "--out", "out.txt", "--log", "job.log"]
    return [sys.executable, "-P", launch.__file__, ROOT / "flowmap_core", *words]


def test_a_killed_job_leaves_a_note_and_no_output_and_its_rerun_tidies_up(tmp_path):
    call(tmp_path, *job(tmp_path, f"os.kill(os.getpid(), {signal.SIGKILL})"), succeeds=False)
    assert not (tmp_path / "out.txt").exists()
    assert "was killed" in (tmp_path / "job.error").read_text()
    call(tmp_path, *job(tmp_path, "pass"))
    assert {path.name for path in tmp_path.iterdir()} == {"script.py", "job.log", "out.txt"}


def test_a_job_stops_when_only_its_engine_is_killed(tmp_path):
    with (
        subprocess.Popen(["sleep", "300"]) as engine,
        subprocess.Popen(
            job(tmp_path, "time.sleep(300)"),
            cwd=tmp_path,
            env=os.environ | {ENGINE_VARIABLE: str(engine.pid)},
        ) as orphan,
    ):
        wait_for(lambda: list(tmp_path.glob(".partial.*")))
        engine.kill()
        engine.wait()
    assert orphan.returncode == 1
    assert not (tmp_path / "out.txt").exists()


def test_a_write_that_fails_while_an_object_is_freed_fails_the_job(tmp_path):
    then = "type('File', (), {'__del__': lambda self: exec('raise OSError(os.strerror(28))')})()"
    assert "disk or your quota is full" in call(tmp_path, *job(tmp_path, then), succeeds=False)
    assert not (tmp_path / "out.txt").exists()


def test_the_thread_limit_reaches_numba(tmp_path):
    then = "import numba; out.write_text(str(numba.config.NUMBA_NUM_THREADS))"
    call(tmp_path, *job(tmp_path, then), OMP_NUM_THREADS=1)
    assert (tmp_path / "out.txt").read_text() == "1"


@pytest.mark.parametrize("writable", [True, False])
def test_caches_move_only_from_a_read_only_home(tmp_path, monkeypatch, writable):
    for variable in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(variable, "~/usual")
    monkeypatch.setattr(launch, "is_writable", lambda path: writable)
    monkeypatch.setattr(launch.tempfile, "tempdir", str(tmp_path))
    launch.find_writable_caches()
    moved = str(tmp_path / f"flowmap-cache-{os.getuid()}")
    assert os.environ["XDG_CACHE_HOME"] == ("~/usual" if writable else moved)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("import absent", "No module named 'absent'"),
        ("import ctypes; ctypes.string_at(0)", "crashed"),
    ],
)
def test_a_job_that_dies_while_importing_is_explained(tmp_path, fault, said):
    command = job(tmp_path, "pass")
    (tmp_path / "script.py").write_text(fault)
    call(tmp_path, *command, succeeds=False)
    assert said in summary.message(tmp_path / "job.error", full=False)


def test_a_job_that_dies_on_a_full_disk_is_not_said_to_lack_memory(tmp_path):
    call(tmp_path, *job(tmp_path, "import ctypes; ctypes.string_at(0)"), succeeds=False)
    assert "disk" in summary.message(tmp_path / "job.error", full=True)
