"""Batches and outcomes as built-in types alone, which pickle several times faster."""

from __future__ import annotations

from typing import Any

from barca.jobs import Argument, Batch, Call, Form, Job, JobStatus, Outcome
from barca.model import flatten_node, unflatten_node
from barca.records import Blob, Read, Write

Flat = tuple[Any, ...]

_new = tuple.__new__  # It spares a call of the class's own constructor, which is in Python.
_FORMS = {form.value: form for form in Form}
_STATUSES = {status.value: status for status in JobStatus}


def flatten_batch(batch: Batch) -> Flat:
    """A node, or a list that several jobs share, is sent once."""
    nodes = {id(job.node): job.node for job in batch.jobs}
    lists: dict[int, Flat] = {}

    def flatten(argument: Argument) -> Flat:
        parameter, form, blobs, keys, producer, dimensions, others = argument
        if flat := lists.get(id(argument)):
            return flat
        flat = parameter, str(form), list(map(tuple, blobs)), keys, producer, dimensions, others
        if form is Form.LIST:
            lists[id(argument)] = flat
        return flat

    jobs = [
        (ticket, id(node), key, list(map(flatten, given)), follows, call and tuple(call), attempt)
        for ticket, node, key, given, follows, call, attempt in batch.jobs
    ]
    flat_nodes = {number: node and flatten_node(node) for number, node in nodes.items()}
    return batch.run_id, flat_nodes, jobs, batch.in_one_call


def unflatten_batch(flat: Flat) -> Batch:
    run_id, flat_nodes, flat_jobs, in_one_call = flat
    nodes = {number: node and unflatten_node(node) for number, node in flat_nodes.items()}
    made: dict[int, Argument] = {}

    def unflatten(argument: Flat) -> Argument:
        if id(argument) not in made:
            parameter, form, flat_blobs, *rest = argument
            blobs = [_new(Blob, blob) for blob in flat_blobs]
            made[id(argument)] = _new(Argument, (parameter, _FORMS[form], blobs, *rest))
        return made[id(argument)]

    jobs = [
        _new(
            Job,
            (
                ticket,
                nodes[node],
                key,
                list(map(unflatten, arguments)),
                follows,
                call and Call(*call),
                attempt,
            ),
        )
        for ticket, node, key, arguments, follows, call, attempt in flat_jobs
    ]
    return Batch(run_id, jobs, in_one_call)


def flatten_outcome(outcome: Outcome) -> Flat:
    ticket, status, blob, content, reads, writes, *others = outcome
    flat_reads = [tuple(read) for read in reads] if reads else ()
    flat_writes = [tuple(write) for write in writes] if writes else ()
    return ticket, str(status), blob and tuple(blob), content, flat_reads, flat_writes, others


def unflatten_outcome(flat: Flat) -> Outcome:
    ticket, status, blob, content, reads, writes, others = flat
    reads = reads and [_new(Read, read) for read in reads]
    writes = writes and [_new(Write, write) for write in writes]
    return _new(
        Outcome,
        (ticket, _STATUSES[status], blob and _new(Blob, blob), content, reads, writes, *others),
    )
