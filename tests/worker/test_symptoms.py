import pytest

from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.worker.symptoms import frames_of, normalise, of_crash, of_exception

ASSERTION = (
    "/build/x1/ggml/src/ggml-cpu/ops.cpp:6321: GGML_ASSERT(src0->type == GGML_TYPE_F16) failed"
)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("cannot read GGUF '/tmp/a/model.gguf'", "cannot read GGUF '/tmp/b/model.gguf'"),
        ("node add_3 has shape [2, 3]", "node mul_12 has shape [4]"),
        ("expected 2,3,I64 got 2,3,TDim", "expected 1,I64 got 1,TDim"),
        ("shape: [?,?,?] for [?,2]", "shape: [?] for [1]"),
        ("aten.sum.dim_IntList got torch.int8", "aten.amax.default got torch.bfloat16"),
        ("input parameter (auto) in node (node_pow)", "input parameter (x0) in node (node_pow_1)"),
        ("Command '['/a/b/flatc', '-o']' failed", "Command '['/c/flatc', '-b', 'x']' failed"),
        ("torch_lib::aten_amin(self) lacks dim", "torch_lib::aten_amax(self) lacks dim"),
        ("op of type elu, named elu, has", "op of type elu, named elu_1, has"),
        ("bad pointer 0x7f00aa at -1.5e-3", "bad pointer 0x55ff at 2"),
        ("Cannot add const [None]", "Cannot add const [None, 1, 1, 1]"),
    ],
)
def test_one_cause_has_one_symptom(one, other):
    assert normalise(one) == normalise(other)


def test_two_guards_that_differ_only_in_their_formula_are_alike():
    def failure(words):
        return Failure("error", "export", normalise(words), Severity.ERROR)

    guard = failure("Could not guard on expression u5 < 1 (unhinted: u5 < 1).")
    assert guard.is_like(failure("Could not guard on expression 3*u5 < 3 (unhinted: s7*u5 < s7)."))
    assert not guard.is_like(failure("Could not extract expression u5 (unhinted: u5)."))


def test_two_assertions_in_one_file_stay_apart():
    other = ASSERTION.replace("src0->type == GGML_TYPE_F16", "ggml_is_contiguous(src0)")
    assert of_crash("SIGABRT", ASSERTION)[0] != of_crash("SIGABRT", other)[0]


def test_a_message_keeps_the_line_and_drops_the_machines_folders():
    assert of_crash("SIGABRT", f"noise\n{ASSERTION}\n")[1].startswith(
        "SIGABRT: .../ops.cpp:6321: G"
    )


def test_a_compilers_flags_drop_the_machines_folders_too():
    message = of_exception(OSError("g++ -I/home/me/venv/include -L/home/me/venv/lib"))[1]
    assert message == "OSError: g++ -I.../include -L.../lib"


def test_the_first_cause_speaks_and_a_bare_key_names_its_function():
    def look_up():
        return {}["w0"]

    with pytest.raises(RuntimeError) as caught:
        try:
            look_up()
        except KeyError as error:
            raise RuntimeError("the pass failed") from error
    assert of_exception(caught.value)[0] == "KeyError in look_up"


def test_the_wrappers_of_a_native_error_are_no_part_of_its_cause():
    onnxruntime = pytest.importorskip("parityfuzz.targets.onnxruntime.session").onnxruntime
    errors = []
    for model in b"no model", None:
        with pytest.raises(Exception, match=r"PROTOBUF|Unable to load") as raised:
            onnxruntime.InferenceSession(model)
        errors.append(raised.value)
    assert [bool(frames_of(error)) for error in errors] == [False, True]
