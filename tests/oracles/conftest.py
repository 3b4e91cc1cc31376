import runpy
import tempfile

import pytest

from parityfuzz.cases.verdict import Traits


@pytest.fixture
def repro_fails(tmp_path, monkeypatch):
    """Whether a finding's repro.py exits non-zero. It runs here, so that it sees planted bugs."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run(family, target, case, failure):
        script = tmp_path / "repro.py"
        script.write_bytes(family.repro(case, failure, Traits(), target.repro(case))["repro.py"])
        try:
            runpy.run_path(str(script), run_name="__main__")
        except SystemExit as stop:
            return bool(stop.code)
        except (NameError, SyntaxError, ImportError):
            raise  # the script's own fault
        except Exception:
            return True
        return False

    return run
