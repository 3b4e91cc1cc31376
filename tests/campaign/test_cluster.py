import json
import re

import psutil
import pytest

from tests.campaign.test_faults import wait_until

pytest.importorskip("distributed")

LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(project):
    """A scheduler's address and two workers, in another folder, each with its own bugs file."""
    file = project.root / "scheduler.json"
    command = ("scheduler", *LOCAL, "--port", 0, "--scheduler-file", file)
    processes = [project.start(*command, module="dask")]
    try:
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for number in range(2):
            bugs = project.root / f"bugs{number}"
            bugs.symlink_to("bugs")
            project.environment["TOY_BUGS"] = str(bugs)
            command = ("worker", address, *LOCAL, "--nthreads", 1, "--no-nanny")
            processes.append(project.start(*command, module="dask", cwd=project.scratch))
            next(line for line in processes[-1].stdout if "Registered to" in line)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.communicate()


@pytest.mark.slow
def test_an_unfit_worker_is_left_out_and_a_killed_run_leaves_nothing(project, cluster):
    address, workers = cluster
    arguments = ("--scheduler", address, "--jobs", 1)
    (project.root / "bugs0").unlink()
    (project.root / "bugs0").write_text(json.dumps({"start": "unavailable"}))
    project.plant({"ant": "wrong"})
    assert project.run("--scheduler", address, "--jobs", 2) == 1
    assert project.summary["targets"]["echo"]["cases"] == 100
    [notice] = project.summary["notices"]
    assert re.match(r"the worker tcp://127\S+ is left out of echo: .*no compiler", notice)

    project.plant({"start": "segfault"})
    assert project.run(*arguments) == 2
    assert "no worker can start echo" in project.output

    def processes():
        return [p for worker in workers for p in psutil.Process(worker.pid).children(True)]

    wait_until(lambda: not processes())
    project.plant({"": "hang"})
    run = project.start("run", "echo", "--timeout", "1h", "--time", "1h", *arguments)
    wait_until(lambda: len(psutil.Process(workers[1].pid).children(True)) == 4)
    started = processes()  # on the fit worker: job, server, worker, its child
    run.kill()
    run.communicate()
    wait_until(lambda: not any(p.is_running() and p.status() != "zombie" for p in started))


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
