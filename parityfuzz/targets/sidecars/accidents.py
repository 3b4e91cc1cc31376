"""Each accident as a line of Python, which the target runs and repro.py shows."""

from parityfuzz.cases.sidecar import Model, SidecarCase

_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 4096\n" % (
    b"5e" * 32
)


def model_source(model: Model, growth: int = 0, seed: int = 0, nested: bool = False) -> str:
    """A call of `randomised`. Nesting changes the name of every weight."""
    layers = model.source(growth)
    layers = f"nn.Sequential(nn.Tanh(), {layers})" if nested else layers
    return f"randomised({seed}, {model.features + growth}, {layers})"


def donor_source(case: SidecarCase) -> str | None:
    """The model whose file takes the place of the right one, in the accidents that have one."""
    return {
        "other_model": model_source(case.model, seed=1, nested=True),
        "narrower": model_source(case.model, growth=-1, seed=1),
        "wider": model_source(case.model, growth=1, seed=1),
        "retrained": model_source(case.model, seed=1),
    }.get(case.accident)


def accident_source(case: SidecarCase, key: str) -> str:
    """What befalls the path `file`, which holds the bytes `data`. `donor` is another's file."""
    kept = f"data[: len(data) * {case.percent} // 100]"
    renamed = key[:-1] + "_"
    return {
        "not_passed": "",
        "missing": "file.unlink()",
        "empty": 'file.write_bytes(b"")',
        "lfs_pointer": f"file.write_bytes({_LFS_POINTER!r})",
        "cut": f"file.write_bytes({kept})",
        "zeroed": f'file.write_bytes({kept}.ljust(len(data), b"\\0"))',
        "lacks_weight": f"file.write_bytes(data.replace({key.encode()!r}, {renamed.encode()!r}))",
    }.get(case.accident, "file.write_bytes(donor.read_bytes())")
