import json

import psutil
import pytest

from tests.campaign.test_faults import wait_until

pytest.importorskip("distributed")

LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(project):
    """A scheduler's address and two workers, each in a folder of its own."""
    file = project.root / "scheduler.json"
    command = ("scheduler", *LOCAL, "--port", 0, "--scheduler-file", file)
    processes = [project.start(*command, module="dask")]
    try:
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            command = ("worker", address, *LOCAL, "--nthreads", 1, "--no-nanny")
            processes.append(project.start(*command, module="dask", cwd=project.scratch))
            next(line for line in processes[-1].stdout if "Registered to" in line)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def test_a_campaign_survives_the_loss_of_a_worker(project, cluster):
    address, workers = cluster
    project.plant({"ant bee cat": "wrong", "dog eel fox": "segfault"})
    run = project.start("run", "echo", "--cases", 1000, "--scheduler", address, "--json", "out")
    next(line for line in run.stdout if line.startswith("NEW"))
    assert all(psutil.Process(worker.pid).children() for worker in workers)
    workers[0].kill()
    output = run.communicate(timeout=300)[0]
    assert run.returncode == 1, output
    assert "the run goes on" in output
    assert project.summary["targets"]["echo"]["cases"] == 1000
    assert project.findings == [
        ("new", "crash", "dog", "eel", "fox"),
        ("new", "mismatch", "ant", "bee", "cat"),
    ]
    assert not list(project.scratch.glob("corpus"))
    wait_until(lambda: not psutil.Process(workers[1].pid).children())
