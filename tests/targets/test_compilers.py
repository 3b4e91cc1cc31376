"""The real compilers, each in its worker: ggml-compiler must never load beside ggml-python."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Leaf, Node, Ref
from parityfuzz.sandbox.fork_server import TargetError
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import find_target

MATRIX = torch.arange(12.0).reshape(3, 4) / 7


def chain(value, *steps, role="input"):
    """Each step is an op and its further arguments. Its operand is the last result."""
    nodes = [
        Node(op, {"self": Ref(f"v{i}"), **args}, (f"v{i + 1}",))
        for i, (op, args) in enumerate(steps)
    ]
    reruns = (Array.of(value.flip(-1)),) if role == "input" else ()
    return Graph(
        (Leaf("v0", Array.of(value), role, reruns=reruns),), tuple(nodes), (f"v{len(nodes)}",)
    )


PLAIN = chain(MATRIX, ("tanh.default", {}), ("softmax.int", {"dim": 1}))
# A graph that each target refuses, and the op to blame.
REFUSED = {
    "ggml-compiler": (chain(MATRIX, ("neg.default", {}), ("hardtanh.default", {})), "hardtanh"),
    "executorch": (chain(MATRIX, ("neg.default", {}), ("lgamma.default", {})), "lgamma"),
    "onnxruntime": (chain(MATRIX, ("neg.default", {}), ("lgamma.default", {})), "lgamma"),
}
REFUSED["xnnpack"] = REFUSED["executorch"]
# A live bug of each pinned release.
WRONG = {
    "ggml-compiler": chain(MATRIX, ("t.default", {}), ("slice.Tensor", {"start": 1})),
    "executorch": chain(MATRIX, ("narrow_copy.default", {"dim": -1, "start": 1, "length": 2})),
    "xnnpack": chain(torch.linspace(-3.5, -2, 4), ("gelu.default", {"approximate": "tanh"})),
    "onnxruntime": chain(
        torch.tensor([0, 1e-9]), ("add.Tensor", {"other": 1e-9}), ("log.default", {})
    ),
    "inductor": chain((torch.arange(37) * 7 % 37 + 3).to(torch.int8), ("min.default", {})),
}


@pytest.fixture(
    scope="module",
    params=[*REFUSED, pytest.param("inductor", marks=pytest.mark.slow)],
)
def session(request):
    if find_target(request.param).missing_packages():
        pytest.skip(f"{request.param} is not installed")
    info = find_target(request.param)
    factory = f"{Path(__file__).with_name('planted_slips.py')}:with_slips"
    info = replace(info, factory=factory, arguments=(info.factory,))
    with Session(info, Settings(timeout=300)) as session:
        yield session


def test_a_plain_graph_passes_under_every_option(session):
    assert session.ready.environment.get("shortcuts off") is None
    assert session.fresh_verdict(PLAIN).passed
    for name, values in session.traits.options.items():
        for value in values[1:]:
            verdicts = session.verdicts([replace(PLAIN, options={name: value})] * 2)
            assert [verdict.passed for verdict in verdicts] == [True, True], (name, value)


BUSY_THREADS = """
import glob
def nanoseconds():
    paths = glob.glob("/proc/self/task/*/schedstat")
    return {path: int(open(path).read().split()[0]) for path in paths}
class Model(torch.nn.Module):
    def forward(self, x):
        return (x.tanh() @ x,)
x = torch.rand(256, 256)
run = compile_model(Model().eval(), (x,))
run(x)
before = nanoseconds()
for _ in range(20):
    run(x)
seen = torch.tensor([spent - before.get(path, 0) for path, spent in nanoseconds().items()])
assert False  # which hands `seen` back
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("threads", [4, pytest.param(1, marks=pytest.mark.slow)])
def test_several_threads_really_run_in_a_forked_worker(session, threads):
    if session.info.name == "executorch":
        pytest.skip("xnnpack has the same pool")
    part = session.repro_part(replace(PLAIN, options={"threads": threads}))
    spent = session.run_script({"repro.py": f"import torch\n{part}{BUSY_THREADS}".encode()}).torch()
    busy = int((spent > spent.max() / 50).sum())
    assert busy > 1 if threads > 1 else busy == 1


def test_a_model_from_a_file_has_lost_the_bytes_that_it_came_from(session):
    if session.info.name != "xnnpack":
        pytest.skip("its delegate reads a slope that it has freed")
    leaves = (
        Leaf("x0", Array.of(-torch.ones(1, 1, 2, 2))),
        Leaf("c0", Array.of(torch.ones(1)), "parameter"),
    )
    node = Node("prelu.default", {"self": Ref("x0"), "weight": Ref("c0")}, ("v0",))
    graph = Graph(leaves, (node,), ("v0",))
    assert session.verdict(graph).passed
    assert session.verdict(replace(graph, options=session.traits.users_options)).failures


CACHE_HITS = """
from torch._dynamo.utils import counters
x = torch.rand(7)
run = compile_model(torch.nn.Mish(), (x,))
counters.clear()
run(x)
seen = torch.tensor(counters["inductor"]["fxgraph_cache_hit"])
assert False
"""


def test_inductor_really_loads_from_its_cache(session):
    if session.info.name != "inductor":
        pytest.skip("no other counts its hits")
    part = session.repro_part(replace(PLAIN, options={"loading": "cache"}))
    assert session.run_script({"repro.py": f"{part}{CACHE_HITS}".encode()}).torch() == 1


def test_a_refusal_names_its_op_and_spares_its_pack(session):
    if session.info.name not in REFUSED:
        pytest.skip("it refuses no op")
    graph, op = REFUSED[session.info.name]
    refused, other = session.verdicts([graph, PLAIN])
    assert other.passed
    assert refused.refused_ops == session.fresh_verdict(graph).refused_ops == (op,)


@pytest.mark.parametrize("op", ["sinh", "cosh", "asinh"])
def test_an_accident_is_a_finding_however_it_is_worded(session, op):
    if session.info.name == "inductor":
        pytest.skip("it does not call torch.export")
    verdict = session.fresh_verdict(chain(MATRIX, (f"{op}.default", {})))
    assert [failure.kind for failure in verdict.failures] == ["error"]


def test_it_names_the_ops_that_it_lowers_to_without_plumbing(session):
    reshape = "reshape.default", {"shape": (4, 3)}
    graph = chain(MATRIX, reshape, ("mul.Tensor", {"other": 3}), ("tanh.default", {}))
    computing, moving = {
        "ggml-compiler": (("scale", "tanh"), ("reshape",)),
        "onnxruntime": (("Mul", "Tanh"), ("Reshape",)),
        "inductor": ((), ()),
    }.get(session.info.name, (("mul", "tanh"), ("view_copy",)))
    assert session.lowered_ops(graph) == computing
    assert session.lowered_ops(chain(MATRIX, reshape)) == moving
    if session.info.name == "onnxruntime":
        assert session.lowered_ops(replace(graph, options={"exporter": False})) == computing


def test_the_fast_path_sees_a_bug_as_the_public_api_does(session):
    graph = WRONG[session.info.name]
    [fast], [public] = session.verdict(graph).failures, session.fresh_verdict(graph).failures
    assert fast.signature == public.signature


def test_only_the_delegates_own_bug_is_cured_without_it(session):
    if session.info.name != "xnnpack":
        pytest.skip("it has no delegate")
    for owner, is_cured in ("xnnpack", True), ("executorch", False):
        graph = replace(WRONG[owner], options={"delegate": False})
        assert session.verdict(graph).passed == is_cured


@pytest.mark.slow
def test_a_reproducer_fails_for_its_own_reason_without_parityfuzz(session, tmp_path):
    graph = WRONG[session.info.name]
    [failure] = session.fresh_verdict(graph).failures
    files = session.family.repro(graph, failure, session.traits, session.repro_part(graph))
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert b"parityfuzz" not in files["repro.py"]
    done = subprocess.run(
        [sys.executable, "repro.py"], cwd=tmp_path, capture_output=True, text=True
    )
    if failure.kind == "crash":
        assert done.returncode < 0
    else:
        assert done.returncode == 1 and "\nAssertionError" in done.stderr


def test_a_missing_compiler_is_neither_a_bug_nor_a_refusal(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(TargetError, match="no 'no-such-compiler' on the PATH: install it"):
        Session("inductor").close()
