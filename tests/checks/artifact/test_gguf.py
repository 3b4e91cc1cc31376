"""`check` of a file of llama.cpp. The slow tests need `parityfuzz install llama-cpp`."""

import json
from types import SimpleNamespace

import gguf
import pytest

from parityfuzz.cases.gguf_header import Header
from parityfuzz.checks.artifact.formats import is_for_llama_cpp
from parityfuzz.checks.gguf_model import contents, tokenizer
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


class Letters:
    """A tokenizer with one id for each character, and a template in Python's own format."""

    eos_token_id = None

    def __call__(self, texts, verbose):
        return {"input_ids": [list(map(ord, text)) for text in texts]}

    def get_vocab(self):
        return {"a": 97}

    get_added_vocab = get_vocab

    def batch_decode(self, rows):
        return [chr(row[0]) for row in rows]

    def apply_chat_template(self, chat, chat_template, **_):
        return "".join(chat_template.format(**turn) for turn in chat)


def tokenizer_faults(template="{role}: {content}", dropped="", published=lambda texts: {}):
    """Both the file and the fresh conversion lose the character `dropped`."""
    config = SimpleNamespace(get_text_config=lambda: None)
    model = SimpleNamespace(config=config, generation_config=None)
    theirs, fresh = (
        Header("", {"tokenizer.ggml.model": "gpt2", "tokenizer.chat_template": one}, {})
        for one in (template, "{role}: {content}")
    )

    def tokenize(header, texts):
        return Letters()([text.replace(dropped, "") for text in texts], False)["input_ids"]

    original = SimpleNamespace(tokenizer=Letters(), model=model, published_ids=published)
    return tokenizer.compare_tokenizers(original, theirs, fresh, tokenize, 0)[0]


def test_text_that_a_fresh_conversion_tokenizes_wrongly_too_is_a_fault_of_llama_cpp():
    assert tokenizer_faults() == []
    (fault,) = tokenizer_faults(dropped="ß")
    assert "'ß' becomes [], not [223]" in fault and "converter or runtime is to blame" in fault


def test_a_file_may_follow_tokenizer_json_where_transformers_departs_from_it():
    def published(texts):
        return {text: list(map(ord, text.replace("ß", ""))) for text in texts}

    assert tokenizer_faults(dropped="ß", published=published) == []


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{role!s}: {content}", ""),
        ("{content}", "gives 'Words"),
        ("{", "an error"),
        ("", "no chat"),
    ],
)
def test_a_chat_template_is_wrong_if_it_gives_another_prompt(template, words):
    assert [words in fault for fault in tokenizer_faults(template)] == [True] * bool(words)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "status"), [("mistral", 2), ("gemma2", 0)])
def test_a_window_past_the_decode_must_be_in_the_file(
    llama_cpp, tmp_path, monkeypatch, name, status
):
    from benchmarks import gguf_faults

    monkeypatch.setattr("parityfuzz.checks.gguf_model.original._LONGEST_WINDOW", 100)
    sizes = {"sliding_window": 200, "max_position_embeddings": 512}
    monkeypatch.setitem(gguf_faults.SEEDED, name, sizes)
    summary, _ = gguf_faults.checked(llama_cpp, tmp_path, name, "f16", None)
    assert summary.exit_status == status, summary.verdict
    assert "sliding_window=200" in " ".join([summary.verdict, *summary.notices])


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
