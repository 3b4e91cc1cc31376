"""Tells a compiler's deliberate "not supported" from an accident that is worded like one."""

import contextlib
import dis
import re
import traceback
from collections.abc import Collection, Iterator, Sequence

from parityfuzz.cases.base import Record
from parityfuzz.cases.graph import Graph, all_nodes
from parityfuzz.emit.torch_module import forward_lines
from parityfuzz.targets.base import UnavailableError, UnsupportedError

# What Python and NumPy raise when code slips, as in "unsupported operand type(s) for +".
_SLIPS = (TypeError, ValueError, AttributeError, LookupError, NameError, ArithmeticError)
_EXPORT = (("torch.export", "export"), ("torch.export.exported_program", "run_decompositions"))
_SOLVING_SIZES = (("torch._export.non_strict_utils", "produce_guards_and_solve_constraints"),)
# By name, since torch moves these classes between its private modules.
_EXPORT_LIMITS = {
    "DataDependentOutputException",
    "DynamicOutputShapeException",
    "GuardOnDataDependentSymNode",
    "UncapturedHigherOrderOpError",
    "Unsupported",
    "UnsupportedOperatorException",
    "UserError",
}


class Refusal(Record, frozen=True):
    """One way in which a system says that it lacks something. An error must fit every field.

    The patterns are regular expressions for one line. The first line begins with the error's class.
    """

    words: str = ""
    # Classes by name, with their subclasses. "Exception" means only that class itself.
    kinds: tuple[str, ...] = ()
    unless: str = ""  # words that mark a bug
    first_line_only: bool = False  # where advice or a printed graph follows it

    def reason(self, error: BaseException) -> str:
        """The line that refuses, or nothing."""
        kind = type(error)
        names = {kind.__name__, *(base.__name__ for base in kind.__mro__ if base is not Exception)}
        if is_slip(error) or (self.kinds and names.isdisjoint(self.kinds)):
            return ""
        text = f"{kind.__name__}: {own_words(error).strip()}"
        if self.unless and re.search(self.unless, text):
            return ""
        lines = text.splitlines()[: 1 if self.first_line_only else None]
        return next((line.strip()[:300] for line in lines if re.search(self.words, line)), "")


NOT_SUPPORTED = Refusal(
    r"(?i)(not|n't) (yet )?support|not ?(yet )?implemented|unsupported"
    r"|\bonly\b.*\bsupport(s|ed)?\b|support(s|ed)? only"
)
NOT_IMPLEMENTED_ERROR = Refusal(kinds=("NotImplementedError",))


@contextlib.contextmanager
def refusals_told(graph: Graph, refusals: Sequence[Refusal]) -> Iterator[None]:
    """Turns an error into an UnsupportedError where it, or a cause of it, is one of `refusals`."""
    try:
        yield
    except (UnsupportedError, UnavailableError):
        raise
    except Exception as error:
        stated = (refusal.reason(cause) for cause in causes(error) for refusal in refusals)
        if reason := next(filter(None, stated), "") or export_limit(error):
            text = "\n".join(map(str, causes(error)))
            raise UnsupportedError(reason, named_ops(graph, text)) from error
        raise


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300]


def is_slip(error: BaseException) -> bool:
    """Whether an operation failed, where no `raise` statement meant to say anything."""
    trace = error.__traceback__
    if trace is None or not isinstance(error, _SLIPS):
        return False
    while trace.tb_next:
        trace = trace.tb_next
    instruction = dis.opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]]
    # Native code has no such statement: its `throw` comes out of a call, as a ValueError.
    is_thrown = isinstance(error, ValueError) and "CALL" in instruction
    return instruction != "RAISE_VARARGS" and not is_thrown


def own_words(error: BaseException) -> str:
    """The message, less that of any slip which it only passes on."""
    # Python prints several arguments as a tuple. The first is the message, and the rest are data.
    words = str(error.args[0] if error.args[1:] and str(error) == str(error.args) else error)
    for cause in (*causes(error), *causes(error.__context__)):
        if is_slip(cause):
            words = words.replace(str(cause), "")
    return words


def export_limit(error: BaseException) -> str:
    """The reason, where torch.export states that it cannot take a graph, or fails on its sizes.

    Any other error in it is a finding: a compiler's own decompositions run in there too.
    """
    if any(_came_through(_EXPORT, cause) for cause in causes(error)):
        for cause in causes(error):
            if _EXPORT_LIMITS & {kind.__name__ for kind in type(cause).__mro__}:
                return f"torch.export rejects the graph: {first_line(cause)}"
            if _came_through(_SOLVING_SIZES, cause):
                return f"torch.export fails on the graph's sizes: {first_line(cause)}"
    return ""


def _came_through(functions: Collection[tuple[str, str]], error: BaseException) -> bool:
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return any((f.f_globals.get("__name__"), f.f_code.co_name) in functions for f in frames)


def named_ops(graph: Graph, message: str) -> list[str]:
    """The ops of `graph` that `message` points at, by their line in `forward` or their name."""
    lines = dict(enumerate(forward_lines(graph), 1))
    cited = [lines.get(int(n), "") for n in re.findall(r'\bdrawn\.py(?::|", line )(\d+)', message)]
    text = "\n".join(cited) or message
    # An FX node is named after its op, and an ONNX node after its FX node.
    names = set(re.findall(r"(?:\baten(?:\.|::)|%(?=\w+ :)|'node_)(\w+?)(?:_\d+)*\b", text))
    names |= set(re.findall(r"'(\w+)\.\w+'", text))  # 'amax.default'
    names |= {name.removesuffix("_copy") for name in names} | {f"{name}_" for name in names}
    return sorted(names & {node.name for node in all_nodes(graph.nodes)})
