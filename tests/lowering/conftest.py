import pytest

from parityfuzz import lowering


@pytest.fixture
def loaded(tmp_path):
    """Lowers a model, saves it and loads it again."""

    def load(model, inputs=None, *, runner="interpreter", threads=1, **options):
        path = tmp_path / "model.json"
        lowering.save(lowering.lower(model, inputs, **options), path)
        return lowering.load(path, runner=runner, threads=threads)

    return load
