"""Generated requests, valid and not, never make the server fail."""

import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode


def test_no_request_gets_a_5xx(project, serve):
    project.pipeline("""
    @asset(partitions={"k": partitions(["a", "b"])}, freshness=Schedule("0 0 1 1 *"))
    def rows(k): print(k); return k
    @task
    def act(): pass
    """)
    server = serve()
    real = {"id": server.run("rows")["run_id"], "target": "rows"}
    schema = schemathesis.openapi.from_dict(server.get("/openapi.json"))
    server.service.is_closing = True  # So that event streams end.
    operations = [found.ok() for found in schema.get_all_operations()]
    assert len(operations) >= 18
    for operation in operations:
        check(server, operation, {**real, "id": "rows"} if "schedule" in operation.path else real)


def check(server, operation, real):
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

    @settings(max_examples=40 if operation.body else 8, phases=[Phase.generate])
    @given(cases, st.booleans())
    def ask(case, of_what_exists):
        if of_what_exists and case.path_parameters:
            case.path_parameters = {name: real[name] for name in case.path_parameters}
        sent = case.as_transport_kwargs(base_url="http://127.0.0.1")
        headers = {k: v.encode(errors="replace") for k, v in sent["headers"].items()}
        reply = server.http.request(
            sent["method"],
            sent["url"],
            params=sent["params"],
            headers=headers,
            json=sent.get("json"),
        )
        assert reply.status_code < 500, reply.text
        if reply.status_code >= 400:
            assert reply.json()["remediation"]

    ask()
