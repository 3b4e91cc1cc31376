"""Calls that no trace of a user's model holds, so that they never reach a converter."""

from parityfuzz.cases.graph import Graph
from parityfuzz.targets.base import UnsupportedError

# Our module calls ATen overloads, and a user's calls torch's Python functions. Both give the same
# trace, except where those always pass an argument, or have no way to pass one.
_ALWAYS_PASSED = {
    "hardtanh.default": ("min_val", "max_val"),  # as floats, where ATen's defaults are integers
    "elu.default": ("alpha",),
    **{f"{name}.correction": ("correction",) for name in ("std", "var", "std_mean", "var_mean")},
}
_NEVER_PASSED = {"elu.default": ("scale", "input_scale")}


def require_traceable(graph: Graph) -> None:
    """Raise UnsupportedError for a call that the trace of a user's model cannot hold."""
    for node in graph.nodes:
        if node.branches:
            reason = f"torch.jit.trace records only one branch of a {node.op}, or one run of it"
            raise UnsupportedError(reason, [node.op])
        given = {name for name, value in node.args.items() if value is not None}
        lacks = not given.issuperset(_ALWAYS_PASSED.get(node.op, ()))
        if lacks or given.intersection(_NEVER_PASSED.get(node.op, ())):
            raise UnsupportedError("torch's Python functions never make this call in a trace")
