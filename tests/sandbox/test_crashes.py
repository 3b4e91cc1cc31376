"""The stacks of a crash, from a small native library with real faults."""

import subprocess
import sys
from pathlib import Path

import pytest

from parityfuzz.sandbox.crashes import crash_failure
from tests.sandbox.probe import running

SOURCE = """
#include <cstdlib>
namespace kernels {
template <typename T> T load(T* at) { return *at; }
int recurse(int n) { return recurse(n + 1) + 1; }
}
extern "C" {
int segfault() { return kernels::load<int>(nullptr); }
int overflow() { return kernels::recurse(0); }
void free_twice() { void* p = malloc(5000); malloc(16); free(p); free(p); }
}
"""
glibc_only = pytest.mark.skipif(sys.platform != "linux", reason="the faults are those of glibc")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("native") / "libfaulty-0123abcd.so.1"
    command = ["c++", "-w", "-O0", "-shared", "-fPIC", "-xc++", "-", "-o", path]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return path


@pytest.fixture(scope="module")
def run():
    with running(python=Path(sys.executable)) as run:
        yield run


@glibc_only
@pytest.mark.parametrize(
    ("function", "symptom", "frames"),
    [
        ("segfault", "SIGSEGV", ("libfaulty:segfault", "libfaulty:kernels::load")),
        ("overflow", "SIGSEGV", ("libfaulty:kernels::recurse",)),
        ("free_twice", "SIGABRT", ("libfaulty:free_twice",)),
    ],
)
@pytest.mark.parametrize("loader", ["CDLL", "PyDLL"])  # without and with the GIL
def test_a_crash_names_its_library_and_its_caller(run, library, loader, function, symptom, frames):
    failure = run(f"load('ctypes').{loader}({str(library)!r}).{function}()")
    assert (failure.kind, failure.symptom, failure.frames) == ("crash", symptom, frames)
    assert "probe.py:" in failure.detail["python_stack"][-2]
    assert failure.detail["native_stack"][-1].startswith("libfaulty: ")
    assert "'/" not in str(failure.detail)


@glibc_only
def test_a_damaged_heap_is_like_a_segfault_and_a_plain_abort_is_not(run, library):
    segfault, damage = (
        run(f"load('ctypes').CDLL({str(library)!r}).{name}()")
        for name in ("segfault", "free_twice")
    )
    assert damage.is_like(segfault) and segfault.is_like(damage)
    assert not run("os.abort()").is_like(segfault)


def test_a_process_that_is_stuck_after_its_signal_is_a_crash_and_no_hang(run):
    record = "os.environ['PARITYFUZZ_SCRATCH'] + f'/crashes/{os.getpid()}'"
    begin = f"open({record}, 'ab', 0).write(b'Fatal Python error: Bus error')"
    failure = run(f"{begin}, load('time').sleep(600)")
    assert (failure.kind, failure.symptom) == ("crash", "SIGBUS")


def test_the_crash_of_a_target_s_child_is_not_the_target_s(run):
    assert (
        run("(os.wait() if os.fork() else os.abort()) and os._exit(3)").symptom == "exit status 3"
    )


def test_the_frames_of_macos_and_of_generated_code():
    record = """Fatal Python error: Segmentation fault
0   libsystem_platform.dylib            0x0000000180a1d584 _sigtramp + 56
1   libtorch_cpu.dylib                  0x0000000104c3b2a4 _ZN2at6native3addEv + 120
/scratch/tmp/c5xq.kernel.so(+0x1a2b)[0x7f0000001a2b]
"""
    failure = crash_failure("run", "SIGKILL", "", record, [], Path("/scratch"))
    assert set(failure.frames) == {"libtorch_cpu:at::native::add", "generated:?"}
