import json
import random
import subprocess
import sys
import tracemalloc

import pytest
import safetensors
from safetensors.torch import load_file

from parityfuzz.cases.base import BadInputError
from parityfuzz.checks.safetensors_file import check_safetensors
from parityfuzz.checks.safetensors_header import parse_header

SIZES = {"U8": 1, "F16": 2, "BF16": 2, "F32": 4, "I64": 8, "C64": 8}
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def framed(header, data=b"", padding=0):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    text += b" " * ((padding - len(text)) % 8)
    return len(text).to_bytes(8, "little") + text + data


def entry(start, end, shape=None, dtype="U8"):
    shape = [end - start] if shape is None else shape
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def random_file(rng):
    header, data = {"__metadata__": {"format": "pt", "é": "\n"}}, b""
    for i in range(rng.randint(0, 6)):
        dtype, count = rng.choice(list(SIZES)), rng.randint(0, 5)
        start, data = len(data), data + rng.randbytes(count * SIZES[dtype])
        header[f"w.{i}🙂"] = entry(start, len(data), [count], dtype)
    return framed(dict(rng.sample(list(header.items()), len(header))), data, rng.randrange(8))


def really_misaligned(path):
    tensors = load_file(path)
    return {name: t.nbytes for name, t in tensors.items() if t.data_ptr() % t.element_size()}


def test_the_report_matches_the_addresses_of_a_real_load_and_the_fix_aligns_them(tmp_path):
    outcomes = set()
    for seed in range(60):
        path, copy = tmp_path / f"{seed}.safetensors", tmp_path / f"{seed}.fixed"
        path.write_bytes(original := random_file(random.Random(seed)))
        report = check_safetensors(path)
        outcomes.add(report.ok)
        start = 8 + report.data["header_bytes"]
        by_offset = {
            name: field["data_offsets"][1] - field["data_offsets"][0]
            for name, field in json.loads(original[8:start]).items()
            if name != "__metadata__"
            and field["shape"] != [0]
            and (start + field["data_offsets"][0]) % SIZES[field["dtype"]]
        }
        assert really_misaligned(path) == by_offset
        assert set(report.data["misaligned"]["names"]) == set(by_offset)
        assert report.data["misaligned"]["bytes"] == sum(by_offset.values())
        assert report.ok == (not by_offset)

        assert check_safetensors(path, copy).ok
        assert check_safetensors(copy).ok
        assert not really_misaligned(copy)
        assert path.read_bytes() == original
        tensors = [dict(safetensors.deserialize(p.read_bytes())) for p in (path, copy)]
        assert tensors[0] == tensors[1]
        assert safetensors.safe_open(copy, "pt").metadata() == {"format": "pt", "é": "\n"}
    assert outcomes == {True, False}


def test_the_fix_replaces_nothing_and_leaves_nothing_after_a_failure(tmp_path):
    path, link, other = tmp_path / "model", tmp_path / "link", tmp_path / "other"
    path.write_bytes(original := framed({"w": entry(0, 4, [1], "F32")}, b"abcd", padding=2))
    link.symlink_to(path)
    other.write_text("precious")
    for out in (path, link, other, tmp_path / "no" / "folder"):
        with pytest.raises(BadInputError, match=r"would replace|cannot write"):
            check_safetensors(path, out)
    assert (path.read_bytes(), other.read_text()) == (original, "precious")
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"abc", "truncated"),
        (framed({"w": entry(0, 9)})[:20], "truncated"),
        (framed({"w": entry(0, 9)}, b"1234"), "truncated"),
        (LFS_POINTER, "Git LFS pointer"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
        ((100_000_001).to_bytes(8, "little") + b"{}", "limit of 100,000,000"),
        (framed({"w": entry(0, 1)}, b"12"), "1 byte after the last tensor"),
        (framed({"w": entry(1, 2)}, b"12"), "hole"),
        (framed({"v": entry(0, 2), "w": entry(1, 2)}, b"12"), "overlaps"),
        (framed({"w": entry(0, 1, dtype="U7")}, b"1"), "unknown dtype 'U7'"),
        (framed({"w": entry(0, 1, [2])}, b"1"), "do not fit"),
        (framed({"w": entry(0, 1, [2**63] * 100_000)}, b"1"), "past 64 bits"),
        (framed({"__metadata__": {"step": 1}}), "__metadata__ is malformed"),
        (framed(b'{"\xff": 1}'), "header is malformed"),
        (framed(b'{"w":' + b"[" * 100_000), "header is malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, data, cause):
    (path := tmp_path / "bad.safetensors").write_bytes(data)
    with pytest.raises(BadInputError, match=f"bad.safetensors.*{cause}"):
        check_safetensors(path)


def test_a_folder_or_an_absent_file_is_bad_input(tmp_path):
    with pytest.raises(BadInputError, match="not a regular file"):
        check_safetensors(tmp_path)
    with pytest.raises(BadInputError, match="No such file"):
        check_safetensors(tmp_path / "absent")


def test_the_parser_accepts_just_what_safetensors_accepts():
    rng, accepted = random.Random(0), 0
    for _ in range(4000):
        data = bytearray(random_file(rng))
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice((1, 1, 1, 0, 4))] = rng.choice(b'019 ,"[}-.e\xff').to_bytes()
        try:
            expected = {name for name, _ in safetensors.deserialize(bytes(data))}
        except safetensors.SafetensorError:
            with pytest.raises(BadInputError):
                parse_header(bytes(data), len(data))
        else:
            assert set(parse_header(bytes(data), len(data)).tensors) == expected
            accepted += 1
    assert accepted > 100


GOOD = json.dumps(entry(0, 1))


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (f'"w":{GOOD},"w":{GOOD}', None),
        (f'"w":{json.dumps(entry(1, 5, [2]))},"w":{GOOD}', None),
        (f'"__metadata__":{{"a":"1","a":"2"}},"w":{GOOD}', None),
        (f'"w":{{"x":1,"x":2,{GOOD[1:]}', None),
        (f'"w":3,"w":{GOOD}', "malformed"),
        (f'"w":{GOOD.replace("U8", "U7")},"w":{GOOD}', "unknown dtype"),
        (f'"__metadata__":{{"a":1,"a":"2"}},"w":{GOOD}', "malformed"),
        (f'"__metadata__":null,"w":{GOOD},"__metadata__":{{}}', "duplicate key '__metadata__'"),
        (f'"w":{{"d\\u0074ype":"U8",{GOOD[1:]}', "duplicate key 'dtype'"),
        (f'"w":{{"shape":[1],{GOOD[1:]}', "duplicate key 'shape'"),
        (f'"w":{{"data_offsets":[0,1],{GOOD[1:]}', "duplicate key 'data_offsets'"),
    ],
)
def test_a_repeated_key_is_refused_where_safetensors_refuses_it(members, cause):
    data = framed(f"{{{members}}}".encode(), b"1")
    if cause is None:
        assert list(parse_header(data, len(data)).tensors) == [*dict(safetensors.deserialize(data))]
        return
    with pytest.raises(safetensors.SafetensorError):
        safetensors.deserialize(data)
    with pytest.raises(BadInputError, match=cause):
        parse_header(data, len(data))


def test_memory_does_not_grow_with_the_tensors(tmp_path):
    size = 32 << 20
    with (path := tmp_path / "large").open("wb") as file:
        file.write(framed({"w": entry(0, size, [size // 4], "F32")}, padding=2))
        file.truncate(file.tell() + size)
    tracemalloc.start()
    report = check_safetensors(path, tmp_path / "copy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.data["misaligned"]["bytes"] == size
    assert peak < size / 8


def test_the_checks_import_no_framework():
    code = (
        "import sys, parityfuzz.checks.weights;"
        "assert not {'torch', 'numpy', 'executorch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_minilm(tmp_path):
    from pathlib import Path

    hub = pytest.importorskip("huggingface_hub")
    path = Path(hub.hf_hub_download("cross-encoder/ms-marco-MiniLM-L6-v2", "model.safetensors"))
    report = check_safetensors(path, copy := tmp_path / "aligned.safetensors")
    assert "105 tensors, 90,854,404 bytes" in report.text
    assert set(report.data["misaligned"]["names"]) == set(really_misaligned(path))
    assert check_safetensors(copy).data["misaligned"]["tensors"] == 0
    before, after = load_file(path), load_file(copy)
    assert before.keys() == after.keys()
    assert all(before[name].equal(after[name]) for name in before)
