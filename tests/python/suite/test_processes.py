import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from tenon.suite.processes import Job, Limits, run_jobs
from tenon.suite.results import Result

ROOMY = Limits(60, 2**40)


def run(*works, limits=ROOMY):
    jobs = [Job(Result(str(at), None, "file", ""), work) for at, work in enumerate(works)]
    return list(run_jobs(jobs, 1, limits))


def test_a_crash_fails_one_job_at_its_stage():
    def crash(result, announce):
        result.status, result.stage = "passed", "run"
        announce(result)
        os.write(2, b"last words")
        os.kill(os.getpid(), signal.SIGKILL)

    def succeed(result, announce):
        result.status = "passed"

    crashed, after = run(crash, succeed)
    assert (crashed.status, crashed.stage, after.status) == ("failed", "run", "passed")
    assert crashed.error == "the process was killed, perhaps for lack of memory\nlast words"


def test_a_hang_is_ended_with_what_it_started():
    def hang(result, announce):
        result.command = str(subprocess.Popen(["sleep", "60"]).pid)
        announce(result)
        time.sleep(60)

    def is_running(process):
        try:
            return "sleep" in Path("/proc", process, "cmdline").read_text()
        except OSError:
            return False

    [result] = run(hang, limits=Limits(1, ROOMY.bytes))
    assert result.error == "took more than 1 s; --timeout raises the limit"
    deadline = time.monotonic() + 10
    while is_running(result.command):
        assert time.monotonic() < deadline


def test_the_memory_of_a_jobs_children_counts():
    def grow(result, announce):
        program = "import time; held = b'x' * 300_000_000; time.sleep(60)"
        subprocess.run([sys.executable, "-c", program])

    lines = Path("/proc/self/status").read_text().splitlines()
    inherited = sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024
    [result] = run(grow, limits=Limits(60, inherited + 200_000_000))
    assert result.error.endswith("--memory raises the limit")
