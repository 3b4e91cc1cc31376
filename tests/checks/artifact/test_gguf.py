"""`check` of a file of llama.cpp. The slow tests need `parityfuzz install llama-cpp`."""

import json

import gguf
import pytest

from parityfuzz.cases.gguf_header import Header
from parityfuzz.checks.artifact.formats import is_for_llama_cpp
from parityfuzz.checks.gguf_model import contents
from parityfuzz.checks.shipped.gguf_errands import Convert
from parityfuzz.lowering.weights_header import ARCHITECTURE
from parityfuzz.sandbox.launching import environment_of
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import find_target


@pytest.fixture(scope="module")
def llama_cpp():
    if not environment_of(find_target("llama-cpp"), Settings()).is_built:
        pytest.skip("run `parityfuzz install llama-cpp`")
    with Session("llama-cpp", Settings(timeout=600)) as session:
        yield session


@pytest.mark.parametrize("architecture", ["llama", ARCHITECTURE])
def test_a_file_is_told_from_our_own_by_its_architecture(tmp_path, architecture):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", architecture)
    writer.add_name(ARCHITECTURE)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert is_for_llama_cpp(tmp_path / "m.gguf") == (architecture == "llama")


def test_only_a_key_that_logits_depend_on_is_a_fault():
    keys = {"rope.freq_base": 1e5, "context_length": 8192, "attention.head_count": [4, 4]}
    changes = {"rope.freq_base": 1e4, "context_length": 2048, "attention.head_count": 4}
    fresh, theirs = (
        Header("", {contents.ARCHITECTURE: "llama"} | {f"llama.{k}": x[k] for k in x}, {})
        for x in (keys, changes)
    )
    assert list(contents.wrong_metadata(theirs, fresh, {"rope": {"rope_theta": 100000}})) == [
        "llama.rope.freq_base is 10000, and the model's rope_theta is 100000"
    ]


@pytest.mark.slow
@pytest.mark.parametrize("word", ["qwen2 ", "gemma2", "mistral", "gpt2"])
def test_faults_are_named_and_right_files_pass(llama_cpp, tmp_path, word):
    from benchmarks import gguf_faults

    assert gguf_faults.main(tmp_path, "tuning", word) == 0


@pytest.mark.slow
def test_the_command_gives_figures_and_holds_them_to_bounds(llama_cpp, project):
    from benchmarks import gguf_faults

    project.environment.pop("XDG_CACHE_HOME")
    folder, file = gguf_faults.model_folder("qwen2", project.root), project.root / "m.gguf"
    exact = gguf_faults.made(
        llama_cpp, Convert(path=str(folder), to=f"{file}.f32", has_tokenizer=False)
    )
    gguf_faults.made(llama_cpp, gguf_faults.Quantize(path=exact.path, to=str(file), type="q4_0"))
    assert project.cli("check", folder, "--artifact", file, "--json", "out") == 0
    assert project.summary["kl_divergence"] > 0
    assert project.cli("check", folder, "--artifact", file, "--min-cosine", "0.9999") == 1
    file.write_bytes(file.read_bytes()[:-5000])
    assert project.cli("check", folder, "--artifact", file) == 1


@pytest.mark.slow
def test_the_converter_runs_none_of_a_models_own_code(llama_cpp, tmp_path):
    """That of ChatGLM asks transformers to trust the tokenizer's."""
    from parityfuzz.cases.tiny_models import seeded_model, tiny_config

    seeded_model(tiny_config("glm")).save_pretrained(tmp_path)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"auto_map": {"AutoTokenizer": ["own.Own", None]}, "tokenizer_class": "Own"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(own))
    errand = Convert(path=str(tmp_path), to=str(tmp_path / "m.gguf"), has_tokenizer=True)
    assert "own code is not run" in llama_cpp.observe(errand, fresh=True).reason
    assert not (tmp_path / "ran").exists()
