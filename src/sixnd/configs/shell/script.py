"""Follow a shell script without running any of it, and list the commands that it would start."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import PurePosixPath

from tree_sitter import Node

from sixnd.allowance import spend
from sixnd.configs.documents import MAX_FILE_BYTES, File, Files
from sixnd.configs.keys import Keys
from sixnd.configs.shell import slurm
from sixnd.configs.shell.arithmetic import calculate
from sixnd.configs.shell.conditions import Truth, combined, either, negated, test, truth_of
from sixnd.configs.shell.syntax import excerpt, parse, parts, source
from sixnd.configs.shell.words import Variables
from sixnd.configs.unknown import is_known, known_end, shown, unknown
from sixnd.errors import InputError, within

MAX_STATEMENTS = 20_000
# These start the command that follows their own options.
_WRAPPERS = {
    *("exec", "nohup", "time", "env", "sudo", "setsid", "timeout", "stdbuf", "nice", "numactl"),
    *("srun", "mpirun", "mpiexec", "ray", "nsys", "taskset", "uv", "poetry", "pixi", "conda"),
    *("micromamba", "docker", "podman", "singularity", "apptainer", "enroot", "sbatch"),
}
_STARTERS = re.compile(
    r"python[\d.]*|(ba|z)?sh|torchrun|deepspeed|accelerate|tune|trl|swift|axolotl|lmf"
    r"|llamafactory-cli|.*\.(py|sh|sbatch|slurm)"
)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_QUESTION = re.compile(r"[!\[(]|(test|grep|command|which|type|hash|ls)\b|.*\| *grep")
_STEP = re.compile(r"\s*(\w+)\s*(?:([-+*/]?)=(?!=)(.*)|(\+\+|--)\s*)", re.DOTALL)


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    wrappers: tuple[str, ...]  # the words before it, such as srun and its options
    environment: Mapping[str, str]
    batch_options: Keys
    file: str
    line: int


@dataclass
class Script:
    files: Files
    file: str
    batch_options: Keys
    variables: Variables = field(default_factory=Variables)
    functions: dict[str, Node] = field(default_factory=dict)
    commands: list[Command] = field(default_factory=list)
    unparsed: list[str] = field(default_factory=list)  # places that the grammar rejects
    wrappers: tuple[str, ...] = ()
    outer_line: int = 0  # of the `eval` or `bash -c` that is being followed
    ended_by: str = ""  # "exit" or "return"
    is_testing: bool = False  # in the condition of an `if`
    statements: int = 0

    def run(self, node: Node) -> Truth:
        """Follow one statement, and tell whether it succeeds."""
        spend()
        self.statements += 1
        if self.statements > MAX_STATEMENTS:
            raise InputError(f"it runs more than the limit of {MAX_STATEMENTS:,} statements.")
        match node.type:
            case "command":
                return self._command(node)
            case "variable_assignment":
                self.variables.assign(node)
                return True if "$(" not in source(node) else None
            case "declaration_command":
                return self._declaration(node)
            case "unset_command":
                for name in parts(node):
                    self.variables.values.pop(source(name), None)
                return True
            case "function_definition":
                self.functions[source(node.child_by_field_name("name"))] = parts(node)[-1]
                return True
            case "test_command":
                return None if node.has_error else truth_of(node, self.variables)
            case "negated_command":
                return negated(self._block(parts(node)))
            case "compound_statement" if node.children[0].type == "((":
                return self._arithmetic(node)
            case "redirected_statement":
                return self._redirected(node)
            case "list":
                return self._list(node)
            case "if_statement":
                return self._if(node.children)
            case "case_statement":
                return self._case(self.variables.text(parts(node)[0]), node, parts(node)[1:])
            case "for_statement" | "c_style_for_statement" | "while_statement":
                return self._loop(node)
            case "subshell":
                return self._apart(lambda: self._block(parts(node)))
            case "ERROR":
                self.unparsed.append(f"line {self._line(node)} of {self.file}")
        return self._block(parts(node))

    def _block(self, nodes: Iterable[Node]) -> Truth:
        truth = None
        for node in nodes:
            if node.is_named and node.type != "comment" and not self.ended_by:
                truth = self.run(node)
        return truth

    def _line(self, node: Node) -> int:
        return self.outer_line or node.start_point.row + 1

    def _declaration(self, node: Node) -> Truth:
        exports = node.children[0].type == "export" or "-x" in map(source, parts(node))
        for part in parts(node):
            is_assigned = part.type == "variable_assignment"
            name = self.variables.assign(part) if is_assigned else self.variables.text(part)
            if not is_assigned and (pair := _ASSIGNMENT.fullmatch(name)):
                self.variables.set(name := pair[1], pair[2])
            self.variables.exported |= {name} if exports else set()
        return True

    def _arithmetic(self, node: Node) -> Truth:
        inside = self.variables.interpolated(node, node.start_byte + 2, node.end_byte - 2)
        value = self._let(inside)
        return value != "0" if is_known(value) else None

    def _let(self, expression: str) -> str:
        step = _STEP.fullmatch(expression)
        if not step:
            return calculate(expression, self.variables.scalar)
        name, sign, operand = step[1], step[2] or (step[4] or "")[:1], step[3] or "1"
        value = calculate(f"{name} {sign} ({operand})" if sign else operand, self.variables.scalar)
        self.variables.set(name, value)
        return value

    # Branches.

    def _branch(
        self, truth: Truth, test: Node, then: Callable[[], Truth], otherwise: Callable[[], Truth]
    ) -> Truth:
        """A branch that exits guards against missing arguments, so the script goes on."""
        if truth is not None:
            outcome = (then if truth else otherwise)()
            self.ended_by = self.ended_by.removesuffix("exit")
            return outcome
        before, outcomes = self.variables, []
        for branch in (then, otherwise):
            self.variables = before.copy()
            branch()
            outcomes += [] if self.ended_by else [self.variables]
            self.ended_by = ""
        doubt = unknown(f"is set only if {excerpt(test)} holds, or only if it does not")
        self.variables = either(outcomes[0], outcomes[-1], doubt) if outcomes else before
        return None

    def _list(self, node: Node) -> Truth:
        left, right = parts(node)[0], parts(node)[-1]
        is_or = any(child.type == "||" for child in node.children)
        first = self._presumed(left)
        if first is is_or:
            return first
        goes_on = None if first is None else True
        second = self._branch(goes_on, left, partial(self._presumed, right), lambda: None)
        return combined(is_or, first, second)

    def _presumed(self, node: Node) -> Truth:
        """`cd x && A=1` goes on unless something is broken; `[ -f x ] && A=1` is a question."""
        truth = self._block([node])
        is_open = self.is_testing or node.type == "list" or _QUESTION.match(source(node))
        return True if truth is None and not is_open else truth

    def _if(self, children: Sequence[Node]) -> Truth:
        kinds = [child.type for child in children]
        if "then" not in kinds:
            return self._block(children)
        start = kinds.index("then")
        clauses = [child for child in children if child.type in ("elif_clause", "else_clause")]
        body = [child for child in children[start:] if child not in clauses]
        rest = [*clauses[0].children, *clauses[1:]] if clauses else []
        was_testing, self.is_testing = self.is_testing, True
        truth, self.is_testing = self._block(children[:start]), was_testing
        return self._branch(truth, children[1], lambda: self._block(body), lambda: self._if(rest))

    def _case(self, value: str, node: Node, items: Sequence[Node]) -> Truth:
        if not items:
            return None
        patterns = items[0].children_by_field_name("value")
        texts = [self.variables.text(pattern) for pattern in patterns]
        is_decided = is_known(value) or "*" in texts
        truth = any(fnmatchcase(value, text) for text in texts) if is_decided else None
        body = [child for child in parts(items[0]) if child not in patterns]
        others = partial(self._case, value, node, items[1:])
        return self._branch(truth, node, lambda: self._block(body), others)

    def _loop(self, node: Node) -> Truth:
        body = partial(self._block, parts(node)[-1:])
        if node.type == "for_statement":
            for word in self.variables.words(node.children_by_field_name("value")):
                self.variables.set(source(node.child_by_field_name("variable")), word)
                body()
            return None
        truth = (
            self._block(node.children_by_field_name("condition"))
            if node.type == "while_statement"
            else None
        )
        never = truth is (node.children[0].type == "until")
        return self._branch(False if never else None, node, body, lambda: None)

    # Commands.

    def _redirected(self, node: Node) -> Truth:
        """A here-document or an `echo` may write a file that the job reads."""
        body = node.child_by_field_name("body")
        if body is None or body.type != "command":
            return self._block([body] if body else [])
        redirects = node.children_by_field_name("redirect")
        nested = (inner for each in redirects for inner in parts(each))
        outputs = [each for each in (*redirects, *nested) if each.type == "file_redirect"]
        targets = [each.children_by_field_name("destination") for each in outputs]
        text, name = self.variables.here_document(node), source(body.child_by_field_name("name"))
        words = self.variables.words(parts(body)) if name in ("echo", "tee", "read") else []
        if name == "read" and text is not None and "-d" in words:
            self.variables.set(words[-1], text.strip())
            return True
        text = " ".join(words[1:]) if name == "echo" else text
        paths = words[-1:] if name == "tee" else self.variables.words(next(iter(targets), [])[:1])
        if text is None or not paths:
            return self._command(body, [word for each in targets for word in each[1:]])
        appends = any(source(each).startswith(">>") for each in outputs[:1])
        earlier = self.files.written.get(paths[0]) if appends else None
        text = f"{earlier.text}\n{text}" if earlier else text
        self.files.written[paths[0]] = File(shown(paths[0]), text[:MAX_FILE_BYTES])
        return True

    def _command(self, node: Node, further: Sequence[Node] = ()) -> Truth:
        """`further` are the arguments after a redirection."""
        prefixes = self.variables.copy()
        names = [
            prefixes.assign(each) for each in parts(node) if each.type == "variable_assignment"
        ]
        environment = {name: prefixes.scalar(name) for name in names}
        arguments = (node.children_by_field_name(each) for each in ("name", "argument"))
        words = self.variables.words([*next(arguments), *next(arguments), *further])
        if node.has_error:
            self.unparsed.append(f"line {self._line(node)} of {self.file}")
        match words:
            case [] | [":" | "true", *_]:
                return True
            case ["false" | "getopts", *_]:
                return False
            case ["exit" | "return" as ending, *_]:
                self.ended_by = ending
            case ["test", *operands]:
                return test(operands)
            case ["let", *expressions]:
                for expression in expressions:
                    self._let(expression)
            case ["read" | "mapfile" | "readarray", *names]:
                for name in filter(str.isidentifier, names):
                    self.variables.set(name, unknown(f"is read by {excerpt(node)}"))
            case ["shift", *count]:
                dropped = int(count[0]) if count and count[0].isdecimal() else 1
                self.variables.arguments = self.variables.arguments[dropped:]
            case ["eval", *rest]:
                self._inline(" ".join(rest), node, environment)
            case ["source" | ".", path, *rest]:
                self._file(path, rest or self.variables.arguments)
            case [name, *rest] if name in self.functions:
                return self._called(self.functions[name], rest)
            case _:
                self._started(words, node, environment)
        return None

    def _started(self, words: list[str], node: Node, environment: dict[str, str]) -> None:
        names = [PurePosixPath(known_end(word)).name for word in words]
        start = 0
        if names[0] in _WRAPPERS or not names[0]:
            start = next(
                (
                    i
                    for i, name in enumerate(names)
                    if _STARTERS.fullmatch(name) and words[i][0] != "-"
                ),
                0,
            )
        pairs = filter(None, map(_ASSIGNMENT.fullmatch, words[:start]))
        environment |= {pair[1]: pair[2] for pair in pairs}
        outer, self.wrappers = self.wrappers, (*self.wrappers, *words[:start])
        name, words = names[start], words[start:]
        rest = words[1:] if name in ("bash", "sh", "zsh") else words
        options = [word for word in rest[:3] if re.fullmatch(r"-[a-z]+|--login", word)]
        if rest is not words and options and "c" in options[-1] and rest[len(options) :]:
            self._apart(lambda: self._inline(rest[len(options)], node, {}), environment)
        elif _STARTERS.fullmatch(name) and (
            rest is not words or name.endswith((".sh", ".sbatch", ".slurm"))
        ):
            rest = rest[len(options) :] if rest is not words else rest
            if not rest or not self._apart(lambda: self._file(rest[0], rest[1:]), environment):
                self._record(rest, node, environment)
        else:
            self._record(words, node, environment)
        self.wrappers = outer

    def _record(self, words: Sequence[str], node: Node, prefixed: Mapping[str, str]) -> None:
        exported = self.variables.exported & self.variables.values.keys()
        environment = {name: self.variables.scalar(name) for name in exported} | dict(prefixed)
        self.commands.append(
            Command(
                tuple(words),
                self.wrappers,
                environment,
                self.batch_options,
                self.file,
                self._line(node),
            )
        )

    def _apart(self, follow: Callable[[], Truth], environment: Mapping[str, str] = {}) -> Truth:
        """In a shell of its own, whose variables do not come back."""
        before, self.variables = self.variables, self.variables.copy()
        self._export(environment)
        truth = follow()
        self.variables, self.ended_by = before, ""
        return truth

    def _export(self, environment: Mapping[str, str]) -> None:
        self.variables.values |= environment
        self.variables.exported |= environment.keys()

    def _inline(self, text: str, node: Node, environment: Mapping[str, str]) -> Truth:
        self._export(environment)
        outer, self.outer_line = self.outer_line, self._line(node)
        truth = self.run(parse(text))
        self.outer_line = outer
        return truth

    def _file(self, path: str, arguments: Sequence[str]) -> bool:
        file = self.files.find(path, self.file)
        if file is None or file.kind != "shell":
            return False
        outer = self.file, self.outer_line
        self.file, self.outer_line = file.name, 0
        if (options := slurm.batch_options(file)).layers and not self.batch_options.layers:
            self.batch_options = options
            self._export(slurm.variables_of(options))
        self._called(parse(file.text), arguments)
        self.file, self.outer_line = outer
        return True

    def _called(self, body: Node, arguments: Sequence[str]) -> Truth:
        outer, self.variables.arguments = self.variables.arguments, tuple(arguments)
        truth = self.run(body)
        self.variables.arguments, self.ended_by = outer, ""
        return truth


def follow(file: File, files: Files) -> Script:
    options = slurm.batch_options(file)
    script = Script(files, file.name, options, Variables(dict(slurm.variables_of(options))))
    with within(file.name):
        try:
            script.run(parse(file.text))
        except RecursionError:
            raise InputError("it nests or calls itself too deeply to follow.") from None
    return script
