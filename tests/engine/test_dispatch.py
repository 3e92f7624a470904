"""Sending steps to an executor that the test drives by hand."""

from engine.fakes import Rules, blob, node, result

from barca.engine.deciding.decide import PlannedNode
from barca.engine.progress import Input, Node, Step
from barca.engine.recording.journal import Journal
from barca.engine.running.dispatch import Dispatcher
from barca.jobs import Failure, Form, JobStatus, Outcome
from barca.runs import Treatment
from barca_builtin.memory import open_ledger


class Bench:
    """It is the executor, its session, the supervisor and the clock."""

    def starting(self, steps):
        pass

    mixes_nodes = True

    def __init__(self, size=1, admissions=()):
        self.size, self.now = size, 0.0
        self.ledger = open_ledger(None, True)
        self.out, self.news, self.sent, self.ended, self.nodes = [], [], [], [], {}
        journal = Journal(self.ledger, writable=True)
        self.dispatcher = Dispatcher(
            "run", self, self, journal, Rules, self, admissions, monotonic=lambda: self.now
        )

    def add(self, spec, is_ready=True):
        self.nodes[spec.id] = made = Node(
            PlannedNode(spec, Rules.kind(spec.kind), Treatment.SERVE_OR_RUN)
        )
        for edge in spec.inputs:
            made.inputs.append(Input(edge, self.nodes[edge.upstream]))
            self.nodes[edge.upstream].consumers.append(made)
            made.waiting += 1
        for key in spec.dimensions[0].keys if spec.dimensions else [""]:
            made.steps[key] = Step(made, key, (key,) if key else ())
            if is_ready:
                self.dispatcher.add(made.steps[key])
        return made

    def turn(self):
        """The names of the jobs in each batch that is sent now."""
        self.sent = []
        self.dispatcher.send()
        return [[job.node.id + "".join(job.key) for job in batch.jobs] for batch in self.sent]

    def finish(self, *statuses):
        """End the oldest batch. Its jobs succeed, unless statuses are given."""
        jobs = self.out.pop(0).jobs
        for job, status in zip(jobs, statuses or [JobStatus.OK] * len(jobs), strict=True):
            failure = Failure("no") if status == JobStatus.FAILED else None
            self.news.append(
                Outcome(job.ticket, status, blob(), failure=failure, started=1, elapsed=1e-5)
            )
        self.dispatcher.receive(0)

    def prove_quick(self):
        for name in "xy":
            self.add(node(name)), self.turn(), self.finish()
        self.ended.clear()

    def has_room(self, weight):
        return len(self.out) < self.size

    def submit(self, batch):
        self.out.append(batch), self.sent.append(batch)

    def poll(self, timeout):
        news, self.news = self.news, []
        return news

    def finished(self, step, status):
        step.status = step.node.status = status
        step.result = result(step.node.spec) if status == "ran" else None
        self.ended.append((step.node.spec.id + step.key, status))
        for consumer in step.node.consumers if status == "ran" else ():
            self.dispatcher.add(consumer.only)

    def will_have_to_run(self, step):
        return step.current is None

    def filtered(self, news):
        return news

    def advance(self, *_):
        """Nothing here needs these."""

    started = attempted = job_ended = will_retry = steps_of = last_value = advance


class Limit:
    def __init__(self, node, places):
        self.concerns = lambda spec: spec.id == node
        self.free = places

    def admit(self, spec):
        self.free, admitted = max(self.free - 1, 0), self.free > 0
        return admitted

    def release(self, spec):
        self.free += 1


def test_batches_grow_as_keys_prove_quick_and_each_key_is_sent_once():
    bench, sent = Bench(), []
    bench.add(node("n", keys="abcdefghij"))
    while bench.dispatcher.has_work:
        sent += bench.turn()
        bench.finish()
    assert list(map(len, sent)) == [1, 2, 6, 1]
    assert [name for batch in sent for name in batch] == [f"n{key}" for key in "abcdefghij"]


def test_a_retry_waits_for_its_time_and_holds_no_worker():
    bench = Bench()
    (
        bench.add(node("flaky", retries=2, retry_backoff=5)),
        bench.turn(),
        bench.finish(JobStatus.FAILED),
    )
    bench.add(node("other"))
    assert bench.turn() == [["other"]]
    bench.finish()
    assert bench.turn() == []
    bench.now = 5
    assert bench.turn() == [["flaky"]]
    bench.finish(JobStatus.FAILED)
    assert bench.ended == [("other", "ran"), ("flaky", "failed")]


def test_a_step_waits_while_another_run_has_its_lease():
    bench = Bench()
    lease = bench.add(node("a")).only.lease
    bench.ledger.acquire([lease])
    assert bench.turn() == []
    bench.ledger.release([lease])
    bench.now = 1
    assert bench.turn() == [["a"]]


def test_a_chain_goes_in_one_batch_up_to_a_step_that_has_a_result():
    bench = Bench()
    bench.prove_quick()
    bench.add(node("a")), bench.add(node("b", "a"), is_ready=False)
    last = bench.add(node("c", "b"), is_ready=False)
    last.only.current = result(last.spec)
    assert bench.turn() == [["a", "b"]]
    assert [argument.form for argument in bench.sent[0].jobs[1].arguments] == [Form.PREVIOUS_JOB]
    bench.finish()
    assert bench.ended == [("a", "ran"), ("b", "ran")]


def test_a_step_behind_a_failure_is_given_up_with_its_lease():
    bench = Bench()
    bench.prove_quick()
    bench.add(node("a"))
    lease = bench.add(node("b", "a"), is_ready=False).only.lease
    bench.turn(), bench.finish(JobStatus.FAILED, JobStatus.RETURNED)
    assert (bench.ended, bench.dispatcher.has_work) == ([("a", "failed")], False)
    assert bench.ledger.acquire([lease]) == [True]


def test_other_nodes_pass_one_that_waits_for_admission():
    bench = Bench(size=3, admissions=[limit := Limit("api", 1)])
    bench.add(node("api", keys="ab")), bench.add(node("free"))
    assert bench.turn() == [["apia"], ["free"]]
    bench.finish()
    assert bench.turn() == [["apib"]]
    bench.finish(), bench.finish()
    assert limit.free == 1
