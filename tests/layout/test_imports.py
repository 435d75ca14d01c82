"""Imports between the files of a Rust crate run one way.

A file imports another if it names an item that the other defines, so an `impl` block counts as an
import of its type. Re-exports are followed to the definition. Neither they nor `mod` lines are
imports themselves.
"""

import graphlib
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import REPOSITORY

CRATES = ["core", "node", "cli", "client", "proto", "python"]

RustPath = tuple[str, ...]

NOT_CODE = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | \bb?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])'""",
    re.DOTALL | re.VERBOSE,
)
USE = re.compile(r"(\bpub(?:\([^)]*\))?\s+)?\buse\s+([\w\s:{},*]+);")
PATH = re.compile(r"(?<![\w.])(?<!::)\w+(?:::\w+)*")
INLINE_MODULE = re.compile(r"\bmod\s+\w+\s*\{")
DEFINITION = re.compile(r"\b(?:struct|enum|union|trait|type|fn|const|static|mod)\s+(\w+)")


class Module:
    """One file, with the modules that are written inline in it."""

    def __init__(self, file: Path) -> None:
        self.file = file
        code = _flatten(NOT_CODE.sub(" ", file.read_text()))
        self.defined = set(DEFINITION.findall(code))
        self.aliases: dict[str, RustPath] = {}
        self.globs: list[RustPath] = []
        self.named: set[RustPath] = set()
        for public, tree in USE.findall(code):
            for path, name in _leaves(tree):
                if name == "*":
                    self.globs.append(path)
                else:
                    self.aliases[name] = path
                    self.named |= set() if public else {path}
        self.named |= {tuple(path.split("::")) for path in PATH.findall(USE.sub(" ", code))}


def _flatten(code: str) -> str:
    """Lifts inline modules, such as `mod tests`, to the level of their file."""
    for module in reversed(list(INLINE_MODULE.finditer(code))):
        start, depth = module.end(), 1
        for brace in re.finditer(r"[{}]", code[start:]):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                break
        end = start + brace.start()
        body = re.sub(r"(?<!::)\bsuper::(super::)?", lambda at: at[1] or "self::", code[start:end])
        code = code[:start] + body + code[end:]
    return code


def _leaves(tree: str) -> Iterator[tuple[RustPath, str]]:
    """Each path of a `use`, with the name that it binds."""
    groups, path = [()], ()
    for token in re.findall(r"\w+(?:\s+as\s+\w+)?|[{},*]", tree + ","):
        if token == "{":
            groups.append(path)
        elif token in ",}":
            if path != groups[-1]:
                last, *_, name = path[-1].split() * 2
                whole = path[:-1] if last in ("self", "*") else (*path[:-1], last)
                yield whole, whole[-1] if name == "self" else name
            if token == "}":
                groups.pop()
            path = groups[-1]
        else:
            path = (*path, token)


class Crate:
    def __init__(self, source: Path) -> None:
        self.source, self.modules = source, {}
        for file in sorted(source.rglob("*.rs")):
            parts = file.relative_to(source).with_suffix("").parts
            if parts == ("main",) and (source / "lib.rs").exists():
                continue  # It is a crate of its own, which the library cannot import.
            is_folder = parts[-1] == "mod" or parts in (("lib",), ("main",))
            self.modules[parts[:-1] if is_folder else parts] = Module(file)

    def definer(self, here: RustPath, path: RustPath, seen: frozenset = frozenset()) -> Path | None:
        """The file of the item that `path` names in module `here`. A module is not an item."""
        if not path or (here, path[0]) in seen:
            return None
        module, name, rest = self.modules[here], path[0], path[1:]
        steps = {"crate": (), "self": here, "super": here[:-1]}
        if name in steps:
            return self.definer(steps[name], rest, seen)
        if rest and (*here, name) in self.modules:
            return self.definer((*here, name), rest, seen)
        seen |= {(here, name)}
        if name in module.aliases:
            return self.definer(here, module.aliases[name] + rest, seen)
        if name in module.defined and (*here, name) not in self.modules:
            return module.file
        globbed = (self.definer(here, glob + path, seen) for glob in module.globs)
        return next(filter(None, globbed), None)

    def circle(self) -> list[str]:
        """Files of which each imports the next, ending with the first. Empty if there are none."""
        imports = {}
        for here, module in self.modules.items():
            files = {self.definer(here, path) for path in module.named}
            imports[module.file] = sorted(files - {None, module.file})
        try:
            graphlib.TopologicalSorter(imports).prepare()
        except graphlib.CycleError as error:
            return [str(file.relative_to(self.source)) for file in reversed(error.args[1])]
        return []


@pytest.mark.parametrize("crate", CRATES)
def test_imports_run_one_way(crate):
    found = Crate(REPOSITORY / crate / "src")
    assert found.modules, f"{crate} has no Rust files"
    circle = found.circle()
    assert not circle, f"in {crate}/src, " + " imports ".join(circle)


def test_no_part_of_the_node_imports_from_a_floor_above_its_own():
    """The floors are the groups of `mod` lines in lib.rs. Parts on one floor form no circle."""
    node = Crate(REPOSITORY / "node/src")
    groups = (node.source / "lib.rs").read_text().split("\n\n")
    floors = {
        part: floor
        for floor, group in enumerate(groups)
        for part in re.findall(r"^(?:pub )?mod (\w+);", group, re.MULTILINE)
    }
    imports = {part: set() for part in floors}
    for here, module in node.modules.items():
        for file in {node.definer(here, path) for path in module.named if here} - {None}:
            imports[here[0]] |= {file.relative_to(node.source).with_suffix("").parts[0]} - {here[0]}

    upward = [(part, it) for part in floors for it in imports[part] if floors[it] > floors[part]]
    assert len(set(floors.values())) > 1 and not upward
    graphlib.TopologicalSorter(imports).prepare()


def plant(folder: Path, lower: str) -> Crate:
    """A crate in which upper.rs imports parts/lower.rs, which also has the code `lower`."""
    files = {
        "lib.rs": "mod parts; mod upper; pub use self::upper::Upper;",
        "upper.rs": "use crate::parts::{Lower, Other}; pub struct Upper(Lower, Other);",
        "parts/mod.rs": "mod lower; pub use lower::Lower; pub struct Other;",
        "parts/lower.rs": f"pub struct Lower; {lower}",
    }
    (folder / "parts").mkdir()
    for name, code in files.items():
        (folder / name).write_text(code)
    return Crate(folder)


@pytest.mark.parametrize(
    "lower",
    [
        "use crate::upper::Upper;",
        "use crate::{parts::{self, Other}, Upper as Renamed};",
        "use super::super::upper; fn f(_: upper::Upper) {}",
        "use crate::upper::*; fn f(_: Upper) {}",
        "impl crate::Upper {}",
        "const QUOTE: char = '\"'; fn f<'a>(_: &'a crate::Upper) { \"\"; }",
        "mod tests { use super::super::super::Upper; }",
    ],
)
def test_a_planted_circle_is_found(tmp_path, lower):
    assert set(plant(tmp_path, lower).circle()) == {"upper.rs", "parts/lower.rs"}


@pytest.mark.parametrize(
    "lower",
    [
        "use super::Other;",
        "use elsewhere::Upper; fn f(_: Upper) {}",
        '/// See [crate::Upper].\nconst TEXT: &str = "crate::Upper";',
        "mod tests { use super::*; use super::Lower; }",
    ],
)
def test_what_only_looks_like_a_circle_is_not_one(tmp_path, lower):
    assert plant(tmp_path, lower).circle() == []
