"""Makes the jobs for steps, and lets quick steps of different nodes share one trip to a worker."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING

from barca.engine import make
from barca.engine.deciding.inputs import key_from
from barca.jobs import Argument, Form
from barca.model import Edge, Grouping, NodeSpec, Role, Take
from barca.runs import USABLE, Treatment

if TYPE_CHECKING:
    from barca.engine.progress import Link, Node, Step
    from barca.keys import KeyValue
    from barca.records import Blob

_MOST_CONSUMERS_TRIED = 8
_MAY_RUN = (Treatment.SERVE_OR_RUN, Treatment.RUN)


def for_worker(spec: NodeSpec) -> NodeSpec:
    """Without what only the coordinator needs, which can be large."""
    dimensions = tuple([d._replace(keys=d.keys and ()) for d in spec.dimensions])
    id, name, kind, file, line, _, _, options, signature, code, definition = spec
    if options.batch:
        options = options._replace(batch=Grouping())
    kept = id, name, kind, file, line, (), dimensions, options, signature, code, definition
    return make(NodeSpec, kept)


def can_share_a_batch(node: Node) -> bool:
    """Only plain assets do: nothing has to happen between them, or be timed."""
    spec, options = node.spec, node.spec.options
    if spec.dimensions or options.sinks or options.timeout_seconds or node.last_results:
        return False
    may_run = node.treatment in _MAY_RUN and not (node.is_forecast or node.is_steered)
    return may_run and options.weight == 1 and node.kind.cached


def successors(node: Node) -> list[Step]:
    """The steps that wait for this node's whole value, and for nothing else."""
    return [
        consumer.only
        for consumer in node.consumers[:_MOST_CONSUMERS_TRIED]
        if consumer.waiting == 1 and _needs_only(consumer, node)
    ]


def _needs_only(consumer: Node, node: Node) -> bool:
    takes_it = False
    for edge, upstream in consumer.inputs:
        if not (edge.take is Take.WHOLE if upstream is node else upstream.status in USABLE):
            return False
        takes_it |= upstream is node
    return takes_it and not consumer.planned.lacks_inputs and can_share_a_batch(consumer)


class Arguments:
    """Makes the arguments of one batch. A list that its keys share is made, and sent, once."""

    def __init__(
        self,
        steps_of: Callable[[Node], Mapping[str, Step]],
        last_value: Callable[[Step], Blob | None],
    ) -> None:
        self._steps_of, self._last_value = steps_of, last_value
        self._collected: dict[tuple[Node, Edge], Argument] = {}

    def of(self, step: Step) -> list[Argument]:
        arguments, node = [], step.node
        mapped = zip(node.links, step.sources)  # noqa: B905 (`strict` triples its cost)
        for edge, upstream in node.inputs:
            taken = next(mapped) if edge.take is Take.MAPPED else None
            if edge.role is Role.PASSED:
                producer = upstream.spec.file if upstream.spec.file != node.spec.file else ""
                if taken:
                    arguments.append(_mapped(node, edge.parameter, *taken, producer))
                else:
                    arguments.append(self._unmapped(step, edge, upstream, producer))
            elif edge.role is Role.ORDERS:
                arguments.append(Argument(edge.parameter, Form.NOTHING))
        for parameter in node.last_results:
            blobs = [blob] if (blob := self._last_value(step)) else []
            form, others = Form.VALUE if blobs else Form.NOTHING, _own_key(step)
            arguments.append(Argument(parameter, form, blobs, others=others))
        for name, blob in node.trial.arguments.items() if node.trial else ():
            arguments.append(Argument(name, Form.VALUE, (blob,)))
        return arguments

    def _unmapped(self, step: Step, edge: Edge, upstream: Node, producer: str) -> Argument:
        if not upstream.status:
            return Argument(edge.parameter, Form.PREVIOUS_JOB, (), (), producer)
        if edge.take is Take.COLLECT:
            if (step.node, edge) not in self._collected:
                blobs = [s.result.blob for s in self._steps_of(upstream).values() if s.result]
                listed = Argument(edge.parameter, Form.LIST, blobs, (), producer)
                self._collected[step.node, edge] = listed
            return self._collected[step.node, edge]
        result = upstream.only.result
        assert result
        if edge.take is Take.ENTRY and upstream.entries and upstream.entries.versions is not None:
            key = key_from(step, upstream)
            return Argument(
                edge.parameter, Form.ITEM, (result.blob,), (key,), producer, (), _own_key(step)
            )
        return Argument(edge.parameter, Form.VALUE, (result.blob,), (), producer)


def _own_key(step: Step) -> dict[str, KeyValue] | None:
    grid = step.node.grid
    return dict(zip(grid.names, step.values, strict=True)) if grid and step.node.grouping else None


def _mapped(
    node: Node, parameter: str, link: Link, sources: Sequence[Step], producer: str
) -> Argument:
    blobs = [source.result.blob for source in sources if source.result]
    if link.gives_one and not node.grouping:
        return Argument(parameter, Form.VALUE if blobs else Form.NOTHING, blobs, (), producer)
    names = [dimension.name for dimension in link.upstream.spec.dimensions]
    moving, others = () if link.gives_one else link.dimensions, None
    if node.grouping:
        first = sources[0].values if sources else ()
        others = {
            names[position]: key for position, key in enumerate(first) if position not in moving
        }
    if link.gives_one:
        return Argument(
            parameter, Form.VALUE if blobs else Form.NOTHING, blobs, (), producer, (), others
        )
    keys = list(map(itemgetter(*moving), [source.values for source in sources]))
    return Argument(
        parameter, Form.BY_KEY, blobs, keys, producer, [names[n] for n in moving], others
    )
