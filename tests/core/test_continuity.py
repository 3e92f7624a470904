"""Identity and append-only history."""

BODY = "@asset({options})\ndef {function}():\n    called('prices')\n    return {value}\n"


def define(project, file, function="prices", options="", value=1):
    for old in "assets.py", "pricing.py":
        (project.root / old).unlink(missing_ok=True)
    project.pipeline(BODY.format(options=options, function=function, value=value), file)


def test_an_unnamed_node_that_moves_is_a_new_lineage_and_the_old_one_stays(project):
    define(project, "assets.py"), project.barca("get")
    define(project, "pricing.py"), project.barca("get")
    assert project.calls() == ["prices", "prices"]
    old, new = project.json("show", "assets.py:prices"), project.json("show", "prices")
    assert (old["active"], len(old["materializations"]), len(old["definitions"])) == (False, 1, 1)
    assert (new["id"], new["active"], len(new["materializations"])) == (
        "pricing.py:prices",
        True,
        1,
    )
    assert [node["id"] for node in project.json("list", "--inactive")["nodes"]] == [
        "assets.py:prices"
    ]
    assert "no node is named" in project.error("get", "assets.py:prices")


def test_an_unnamed_node_that_is_renamed_is_a_new_lineage(project):
    define(project, "assets.py"), project.barca("get")
    define(project, "assets.py", "fetch_prices"), project.barca("get")
    assert project.calls() == ["prices", "prices"]
    assert project.json("show", "prices")["active"] is False


def test_a_named_node_keeps_its_lineage_and_its_results(project):
    define(project, "assets.py", options="name='prices'"), project.barca("get")
    define(project, "pricing.py", "fetch_prices", "name='prices'")
    assert (project.get("prices"), project.calls()) == (1, ["prices"])
    define(project, "pricing.py", "fetch_prices", "name='prices'", 2), project.barca("get")
    lineage = project.json("show", "prices")
    assert [(d["location"], d["live"]) for d in lineage["definitions"]] == [
        ("pricing.py:fetch_prices", True),
        ("pricing.py:fetch_prices", False),
        ("assets.py:prices", False),
    ]
    assert "def prices()" in lineage["definitions"][-1]["source"]
    assert [m["current"] for m in lineage["materializations"]] == [True, False]
    assert project.json("list", "--inactive")["nodes"] == []


def test_code_that_goes_back_gets_its_results_back(project):
    for value in 1, 2, 1:
        define(project, "assets.py", value=value)
        assert project.get("prices") == value
    lineage = project.json("show", "prices")
    assert project.calls() == ["prices", "prices"]
    assert len(lineage["definitions"]) == 3
    assert [m["current"] for m in lineage["materializations"]] == [False, True]


def test_one_name_in_two_files_fails_indexing(project):
    for file in "a.py", "b.py":
        project.pipeline(BODY.format(options="name='prices'", function="f", value=1), file)
    assert "b.py:4: the id 'prices' is already used at a.py:4" in project.error("list")


def test_a_change_prints_no_diff_of_the_graph(project):
    define(project, "assets.py"), project.barca("get"), define(project, "pricing.py")
    assert project.barca("get").stderr == ""


def test_a_manual_asset_that_has_moved_says_how_to_keep_its_result(project):
    define(project, "assets.py", options="freshness=Manual")
    assert "accept" not in project.barca("get", code=2).stderr
    project.barca("get", "--refresh", "prices")
    define(project, "pricing.py", options="freshness=Manual")
    assert "`barca accept prices --from assets.py:prices`" in project.barca("get", code=2).stderr
    project.barca("accept", "prices", "--from", "assets.py:prices")
    assert (project.get("prices"), project.calls()) == (1, ["prices"])
