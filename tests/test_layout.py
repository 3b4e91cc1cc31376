"""No folder of the fuzzer grows past what a reader can take in."""

from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_no_folder_of_the_fuzzer_has_more_than_15_modules():
    modules = [
        p for top in ("parityfuzz", "strategies", "oracles") for p in (ROOT / top).rglob("*.py")
    ]
    sizes = Counter(path.parent for path in modules if "lowering" not in path.parts)
    assert {folder: size for folder, size in sizes.items() if size > 15} == {}
