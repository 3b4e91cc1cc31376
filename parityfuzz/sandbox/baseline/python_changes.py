"""The changes between two texts of one Python file, and the new text with one of them undone."""

import ast
import difflib
import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from parityfuzz.cases.change import MODULE, Branch, Change
from parityfuzz.cases.plan import Edges
from parityfuzz.worker.outline import Function, Statement, Unit, defined_name, outline

# How much a name says of what a change is about, by where it stands.
TITLE, _CALLER, CHANGED_LINE, _AROUND = 1.0, 0.6, 0.35, 0.25
_CALLERS_DEEP = 3
_MOST_EDGES = 40  # of each kind, since every plan is kept in a journal


def python_changes(file: str, old_source: bytes, new_source: bytes) -> list[Change]:
    """Raises SyntaxError."""
    return list(_Comparison(file, old_source, new_source).changes())


class _Comparison:
    def __init__(self, file: str, old: bytes, new: bytes) -> None:
        self._file, self._old, self._new = file, outline(ast.parse(old)), outline(ast.parse(new))
        self._old_text, self._new_text = old.splitlines(), new.splitlines()

    def changes(self) -> Iterator[Change]:
        for name in self._new | self._old:
            old, new = self._old.get(name, Unit()), self._new.get(name, Unit())
            if [one.key for one in old.statements] != [one.key for one in new.statements]:
                yield self._change(name, old, new)

    def _change(self, name: str, old: Unit, new: Unit) -> Change:
        gone, changed = _differing(old.statements, new.statements)
        users = self._users(name)
        scope = name.rpartition(".")[0] if new.is_function else name.partition(".")[0]
        kin = [unit for other, unit in self._new.items() if other.startswith(f"{scope}.")]
        callers = self._callers(name)
        # By the line, since a table is one statement, and only some of its rows have changed.
        rows = _text(gone, self._old_text) ^ _text(changed, self._new_text)
        around = [new] * new.is_function + kin
        clues = {
            _AROUND: _names(one.node for unit in around for one in unit.statements),
            CHANGED_LINE: identifiers(sorted(rows)),
            _CALLER: [word for one in callers for word in _title(one, self._new[one])]
            + self._listed_with(name),
            TITLE: [PurePath(self._file).stem, *_title(name, old), *_title(name, new)],
        }
        if not new.is_function:  # the rows are all that a table has
            clues[TITLE] += clues[CHANGED_LINE]
        near = (unit for unit in (*kin, *map(self._new.__getitem__, callers)) if unit.is_function)
        return Change(
            file=self._file,
            function=name,
            kind="function" if new.is_function else "definition" if new.nodes else "deleted",
            is_in_new_file=not self._old_text,
            line=new.first_line if new.nodes else 0,
            statements={line: one.lines.start for one in changed for line in one.lines},
            raising=frozenset(one.lines.start for one in changed if one.only_raises),
            body=new.lines if new.is_function else frozenset(),
            branches=tuple(_branches(new.nodes)) if new.is_function else (),
            users=frozenset(line for lines in users.values() for line in lines),
            near=frozenset(line for unit in near for line in unit.lines),
            clues={word: weight for weight, words in clues.items() for word in words},
            edges=_edges([one.node for one in (*gone, *changed)]),
        )

    def _users(self, name: str) -> dict[str, list[int]]:
        """By function, the lines that mention `name`."""
        found = self._mentions.get(name.rpartition(".")[2], {})
        return {user: lines for user, lines in found.items() if user != name}

    def _listed_with(self, name: str) -> list[str]:
        """The keys under which a dict holds `name`, as a table of translations does."""
        own = name.rpartition(".")[2]
        return [word for key, names in self._table_rows if own in names for word in _names([key])]

    @functools.cached_property
    def _table_rows(self) -> list[tuple[ast.AST, set[str]]]:
        statements = (one.node for unit in self._new.values() for one in unit.statements)
        tables = (
            node for one in statements for node in ast.walk(one) if isinstance(node, ast.Dict)
        )
        rows = (row for table in tables for row in zip(table.keys, table.values, strict=True))
        return [(key, set(map(_own_name, ast.walk(value)))) for key, value in rows if key]

    def _callers(self, name: str) -> list[str]:
        found, newest = {name: None}, [name]
        for _ in range(_CALLERS_DEEP):
            newest = [user for one in newest for user in self._users(one) if user not in found]
            found |= dict.fromkeys(newest)
        return list(found)[1:]

    @functools.cached_property
    def _mentions(self) -> dict[str, dict[str, list[int]]]:
        mentions: dict[str, dict[str, list[int]]] = {}
        for user, unit in self._new.items():
            for statement in unit.statements if unit.is_function else ():
                for name in filter(None, map(_own_name, ast.walk(statement.node))):
                    mentions.setdefault(name, {}).setdefault(user, []).extend(statement.lines)
        return mentions


def _own_name(node: ast.AST) -> str:
    """`f` of `f` and of `self.f`. That of `np.f` is another module's."""
    if isinstance(node, ast.Attribute):
        return node.attr if getattr(node.value, "id", "") in ("self", "cls") else ""
    return node.id if isinstance(node, ast.Name) else ""


def _differing(
    old: list[Statement], new: list[Statement]
) -> tuple[list[Statement], list[Statement]]:
    """Those of each text. Where some were only deleted, one beside them stands for the gap."""
    gone: list[Statement] = []
    changed: list[Statement] = []
    keys = [one.key for one in old], [one.key for one in new]
    for tag, i, j, k, m in difflib.SequenceMatcher(None, *keys, autojunk=False).get_opcodes():
        if tag != "equal":
            gone += old[i:j]
            changed += new[k:m]
        if tag == "delete" and new:
            is_in_its_block = k < len(new) and new[k].path == old[i].path
            # One in another branch would not run in the cases that ran the deleted ones.
            before = (one for one in reversed(new[:k]) if one.path == old[i].path[: len(one.path)])
            changed.append(new[k] if is_in_its_block else next(before, new[0]))
    return gone, changed


def _title(name: str, unit: Unit) -> list[str]:
    """Its name, and those in its decorators, which often register it for an op."""
    decorators = (one for node in unit.nodes for one in getattr(node, "decorator_list", ()))
    return [*name.split("."), *_names(decorators)]


def _text(statements: list[Statement], text: list[bytes]) -> set[str]:
    lines = (text[line - 1] for one in statements for line in one.lines)
    return {line.strip().decode(errors="replace") for line in lines}


def identifiers(lines: Iterable[str]) -> list[str]:
    return re.findall(r"[A-Za-z_]\w+", "\n".join(lines))


def _names(nodes: Iterable[ast.AST]) -> list[str]:
    """Attributes, and strings that are no sentences."""
    names = []
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Attribute):
            names.append(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names += [node.value] * (" " not in node.value)
    return names


def _branches(functions: list[ast.AST]) -> Iterator[Branch]:
    for node in (inner for function in functions for inner in ast.walk(function)):
        if isinstance(node, ast.If) and node.body[0].lineno > node.lineno:
            first, last = node.body[0].lineno, node.body[-1].end_lineno or 0
            if not any(isinstance(end, ast.Raise) for end in (node.body[-1], *node.orelse[-1:])):
                yield Branch(
                    frozenset(range(node.lineno, first)), frozenset(range(first, last + 1))
                )


def _edges(statements: list[ast.AST]) -> Edges:
    nodes = [node for statement in statements for node in ast.walk(statement)]
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    numbers = {one for one in constants if isinstance(one, int | float) and abs(one) < 2**63}
    words = {*map(_own_name, nodes), *(one for one in constants if isinstance(one, str))}
    return Edges(
        tuple(sorted(numbers - {0, 1})[:_MOST_EDGES]),  # those two are tried anyway
        tuple(sorted(filter(str.isidentifier, words))[:_MOST_EDGES]),
    )


def with_old_text(old_source: bytes, new_source: bytes, name: str) -> str | None:
    """None where `name` cannot go back alone. What the old text needs and lost comes back too."""
    old_tree, new_tree = ast.parse(old_source), ast.parse(new_source)
    old, new = outline(old_tree), outline(new_tree)
    olds, news = old.get(name, Unit()).nodes, new.get(name, Unit()).nodes
    is_whole = (isinstance(one, Function) or not hasattr(one, "body") for one in (*olds, *news))
    if not news or name == MODULE or not all(is_whole):
        return None
    imports = {ast.dump(node) for node in new_tree.body if _is_import(node)}
    needed = {word for node in olds for word in map(_own_name, ast.walk(node))}
    lost: list[ast.AST] = [
        node
        for node in old_tree.body
        if (_is_import(node) and ast.dump(node) not in imports)
        or (defined_name(node) in needed - {""} and defined_name(node) not in new)
    ]
    home = next(node for node in new_tree.body if news[0] in ast.walk(node))

    class Undo(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> list[ast.AST] | ast.AST:
            before = lost if node is home else []
            if node in news:
                return [*before, *(olds if node is news[-1] and olds else [ast.Pass()])]
            return [*before, self.generic_visit(node)] if before else self.generic_visit(node)

    return ast.unparse(Undo().generic_visit(new_tree))


def _is_import(node: ast.AST) -> bool:
    is_future = getattr(node, "module", "") == "__future__"
    return isinstance(node, ast.Import | ast.ImportFrom) and not is_future
