"""Adds the installed packages' code to what the shortcuts know.

Read how the imitated code has changed first. Afterwards, run the tests and a campaign.

python benchmarks/fingerprints.py
"""

import pkgutil
from pathlib import Path

from parityfuzz.targets.compiling import known_code
from parityfuzz.targets.compiling.export_shortcuts import EXPORT
from parityfuzz.targets.compiling.shortcuts import fingerprint
from parityfuzz.targets.coreml.shortcuts import CONVERSION
from parityfuzz.targets.executorch.shortcuts import PASSES
from parityfuzz.targets.inductor.shortcuts import KERNELS
from parityfuzz.targets.onnxruntime.shortcuts import ONNX_EXPORT


def main() -> None:
    lines = []
    for shortcut in (*EXPORT, *PASSES, *KERNELS, *ONNX_EXPORT, *CONVERSION):
        for place in shortcut.imitates:
            known = {
                *known_code.FINGERPRINTS.get(place, ()),
                fingerprint(pkgutil.resolve_name(place)),
            }
            lines.append(f'    "{place}": {tuple(sorted(known - {""}))},\n'.replace("'", '"'))
    path = Path(known_code.__file__)
    head, opening, _ = path.read_text().partition(" = {\n")
    path.write_text(f"{head}{opening}{''.join(lines)}}}\n")


if __name__ == "__main__":
    main()
