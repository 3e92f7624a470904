"""The indexer that imports nothing. It answers only when it is certain of the whole project."""

from __future__ import annotations

import builtins
import itertools
import operator
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from barca import nodes
from barca.digests import digest
from barca.errors import UsageError, did_you_mean
from barca.model import Code, NodeSpec, Signature, flatten_node, unflatten_node
from barca.plugins import resolve
from barca_builtin.index import specs
from barca_builtin.index.memory import Topic
from barca_builtin.index.modules import Module, Statement
from barca_builtin.index.pipelines import Pipelines
from barca_builtin.index.slices import Slice
from barca_builtin.index.syntax.forms import IMPORT
from barca_builtin.isolation.libraries import can_be_held

if TYPE_CHECKING:
    from barca.protocols import Project

_HELPERS = {
    f"barca.{name}": getattr(nodes, name)
    for name in "Always Manual Schedule asset_ref collect partitions_from sink".split()
} | {"barca.nodes.key_space": nodes.key_space, "barca.nodes.mapped": nodes.mapped}
# These are imported only for a project that uses them.
_LATER_HELPERS = {
    f"barca.{name}": f"barca:{name}"
    for name in "batches batches_by last_result periods previous select window within".split()
} | {"datetime.date": "datetime:date", "datetime.datetime": "datetime:datetime"}
_SEQUENCES = {"list": list, "tuple": tuple, "set": set}


class Uncertain(Exception):
    """Only running the module can tell."""


def index(project: Project) -> list[NodeSpec] | None:
    pipelines = Pipelines.of(project)
    if any(module in pipelines.effects.declaring for module in pipelines.modules):
        return None
    evaluator, found = _Evaluator(pipelines), []
    errors: list[UsageError] = []
    try:
        for module in pipelines.pipelines:
            for statement in module.statements:
                if statement.declares:
                    return None
                if statement.decorators:
                    try:
                        found.append(evaluator.node(statement))
                    except UsageError as error:
                        errors.append(error)
    except Uncertain:
        return None
    for problem in [*errors, *_used_too_early(evaluator.premature, found)]:
        project.report(problem)
    return found


def _used_too_early(
    premature: list[tuple[Statement, Statement]], nodes: list[NodeSpec]
) -> Iterator[UsageError]:
    """If the two also need each other, linking has the better message."""
    inputs = {node.location: node.upstreams for node in nodes} if premature else {}
    for user, used in premature:
        needed = [_location(used) or ""]
        for location in needed:
            needed += [other for other in inputs.get(location, ()) if other not in needed]
        if _location(user) not in needed:
            name = used.binds[0]
            remedy = f'Move {name} above this node, or write asset_ref("{name}").'
            error = UsageError(f"'{name}' is used above its definition", remedy)
            yield error.at(user.module.file, user.first_line)


class _Evaluator:
    """Calls the real decorators and helpers, with a `Statement` standing in for each function."""

    def __init__(self, pipelines: Pipelines) -> None:
        self.pipelines = pipelines
        self.code, self.memory = pipelines.code, pipelines.memory
        self.premature: list[tuple[Statement, Statement]] = []  # Who names a node that comes later.
        self.within: list[Statement] = []  # The node, and the constants being evaluated for it.
        self.computed: list[str] = []  # As `Code.steady_keys`, for each computed dimension.
        self.consulted: list[Statement] = []  # The constants and functions behind its arguments.

    def node(self, statement: Statement) -> NodeSpec:
        if flat := self.memory.recall(Topic.SPEC, statement):
            node, line = unflatten_node(flat), statement.first_line
            return node if node.line == line else node._replace(line=line)
        premature = len(self.premature)
        node = self._evaluate(statement)
        if len(self.premature) == premature:
            self.memory.note(Topic.SPEC, statement, self.consulted, flatten_node(node))
        return node

    def _evaluate(self, statement: Statement) -> NodeSpec:
        module, name = statement.module, statement.binds[0]
        self.within, self.computed, self.consulted = [statement], [], []
        if len(module.binders[name]) > 1:
            raise Uncertain
        node = NodeSpec(
            "", name, "", module.file, statement.first_line, signature=signature_of(statement)
        )
        try:
            made = [self.value(module, expression) for _, expression in statement.decorators]
            made = [item() if isinstance(item, nodes.Decorator) else item for item in made]
            declarations = [item for item in made if type(item) is nodes.Declaration]
            sinks = [item for item in made if type(item) is nodes.Sink]
            if len(declarations) + len(sinks) < len(made) or len(declarations) > 1:
                raise Uncertain
            if not declarations:
                raise specs.stray_sink(name)
            node = specs.build(
                node, declarations[0], sinks, _location, self.pipelines.project.plugins
            )
            if node.options.batch:
                from barca_builtin.index.batch_options import check_annotations

                check_annotations(node, dict(statement.annotations))
        except UsageError as error:
            raise error.at(module.file, _line_of(error.details.get("option"), statement)) from None
        if self.computed:
            steady = digest(*self.computed) if all(self.computed) else ""
            return node._replace(code=Code(steady_keys=steady))
        return node

    def value(self, module: Module, expression: Any) -> Any:
        form = expression[0]
        if form == "constant":
            return expression[1]
        if form == "name":
            return self._name(module, expression[1])
        if form == "call":
            return self._call(module, *expression[1:])
        if form == "function":
            return _in_a_worker
        if form == "keys":
            return self._keys(module, *expression[1:])
        try:
            if form in ("add", "sub", "mul"):
                left, right = (self.value(module, side) for side in expression[1:])
                if form == "add" or {type(left), type(right)} <= {int, float}:
                    return getattr(operator, form)(left, right)
            if form == "dict":
                return {self.value(module, k): self.value(module, v) for k, v in expression[1]}
            if form in _SEQUENCES:
                return _SEQUENCES[form]([self.value(module, item) for item in expression[1]])
        except TypeError:  # Importing will say what is wrong.
            pass
        raise Uncertain

    def _name(self, module: Module, chain: str) -> Any:
        targets = self.code.resolve(module, chain)
        if not targets and chain.isidentifier() and not hasattr(builtins, chain):
            if self.pipelines.effects.ambient:  # Something may have bound it unseen.
                raise Uncertain
            names = [name for name, found in module.binders.items() if found[0].decorators]
            remedy = did_you_mean(chain, names) + "Define or import it above this line."
            raise UsageError(f"the name '{chain}' is not defined", remedy)
        if not targets and chain == "dict":
            return dict
        if len(targets) != 1:
            raise Uncertain
        target = targets[0]
        if isinstance(target, str):
            if target in self.code.decorators:
                return _decorator(target)
            if target in _HELPERS:
                return _HELPERS[target]
            if target in _LATER_HELPERS:
                return resolve(_LATER_HELPERS[target])
            raise Uncertain
        attribute = chain.rpartition(".")[2]
        if "." in chain and attribute not in target.binds:
            raise Uncertain
        user = self.within[-1]
        if target.module is user.module and target.first_line >= user.first_line:
            if not target.decorators:
                raise Uncertain
            self.premature.append((user, target))
        if target.decorators:
            return target
        if (
            target.value is None
            or target in self.pipelines.effects.changers
            or target in self.within
            or (self.pipelines.effects.may_shadow_modules and target.module is not user.module)
        ):
            raise Uncertain
        self.within.append(target)
        self.consulted.append(target)
        try:
            return self.value(target.module, target.value)
        except UsageError:  # Importing reports it at its own line.
            raise Uncertain from None
        finally:
            self.within.pop()

    def _call(self, module: Module, callee: str, arguments: list[Any], keywords: list[Any]) -> Any:
        function = self._name(module, callee)
        if not callable(function):
            raise Uncertain
        values = [self.value(module, argument) for argument in arguments]
        options = {}
        for name, expression, _ in keywords:
            if name is None:
                raise Uncertain
            options[name] = self.value(module, expression)
        try:
            return function(*values, **options)
        except (TypeError, ValueError) as error:
            raise UsageError(str(error), f"Correct the call to {callee}().") from None

    def _keys(self, module: Module, expression: Any, facts: dict[str, Any]) -> nodes.Marker:
        """Literal keys, or else a marker for those that a worker has to compute."""
        own = Statement(facts, module, "", 0)
        may_be_changed = self._may_be_changed_unseen(own)
        if not may_be_changed:
            with suppress(Uncertain):
                return nodes.partitions(self.value(module, expression))
        reached = self.pipelines.slices.of(module, tuple((module, chain) for chain in own.uses))
        self.consulted += reached.statements
        is_steady = not may_be_changed and _is_understood(reached) and self._is_constant(own)
        self.computed.append(digest(own.digest, reached.digest) if is_steady else "")
        return nodes.Marker("partitions", None)

    def _may_be_changed_unseen(self, expression: Statement) -> bool:
        """Whether it names something that a module could change, as a plugin fills a registry."""
        module, effects = expression.module, self.pipelines.effects
        if not any(each.module in effects.timeline(module)[0] for each in effects.importers):
            return False
        return any(self.code.resolve(module, chain) for chain in expression.uses)

    def _is_constant(self, expression: Statement) -> bool:
        """Whether it has only pure built-ins and constants, so that it always gives the same."""
        found = [expression]
        for statement in found:  # It grows as names are followed.
            is_pure = all(chain.endswith("?") for chain in statement.calls)
            if not is_pure or statement.mutates or statement.wild:
                return False
            uses = (self.code.resolve(statement.module, chain) for chain in statement.uses)
            changers = self.pipelines.effects.changers.get(statement, ())
            for target in itertools.chain(changers, *uses):
                if isinstance(target, str):  # A library's.
                    return False
                if target not in found:
                    found.append(target)
        return True


def _is_understood(reached: Slice) -> bool:
    """Whether what runs beside the keys, such as `load_dotenv()`, changes only what it names."""
    # An unknown library may import the project's other modules, as `django.setup()` does.
    if not all(package == "dotenv" or can_be_held(package) for package in reached.packages):
        return False
    if any(name.startswith(("sys.path", "site.")) for name in reached.libraries):
        return False
    if any(map(_has_conditional_star, reached.modules)):
        return False
    return not any(statement.wild for statement in reached.statements)


def _has_conditional_star(module: Module) -> bool:
    """A `from ... import *` inside a block may or may not replace any name."""
    blocks = (each for each in module.statements if each.form != IMPORT)
    return bool(module.stars) and any(name == "*" for each in blocks for name, _ in each.imports)


def _in_a_worker(key: object) -> None:
    """Stands in for a function of the project's."""


@cache
def _decorator(name: str) -> Any:
    return resolve(":".join(name.rsplit(".", 1)))


def signature_of(statement: Statement) -> Signature:
    parameters, required, takes_any = statement.signature
    if statement.wrapped:  # A wrapper may take and supply other arguments.
        return Signature(parameters, (), True)
    return Signature(parameters, required, takes_any)


def _location(value: Any) -> str | None:
    return f"{value.module.file}:{value.binds[0]}" if type(value) is Statement else None


def _line_of(option: str | None, statement: Statement) -> int:
    calls = [expression for _, expression in statement.decorators if expression[0] == "call"]
    lines = [line for call in calls for name, _, line in call[3] if name == option]
    return statement.offset + lines[0] if lines else statement.first_line
