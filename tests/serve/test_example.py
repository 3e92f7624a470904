"""examples/scheduled does what its README says."""

import shutil

from harness import REPOSITORY


def test_the_example(project, serve):
    shutil.copytree(
        REPOSITORY / "examples/scheduled",
        project.root,
        dirs_exist_ok=True,
        ignore=lambda *_: [".barca"],
    )
    server = serve()

    def ran():
        return sorted(step["node_id"].partition(":")[2] for step in server.tick(5)["steps"])

    server.run("usual", refresh=["usual"]), ran()
    assert ran() == ["inbox"]
    project.write("inbox/tuesday.csv", "item,amount\noven,400\n")
    assert ran() == ["amounts", "announce", "inbox", "unusual"]
    server.run("usual", refresh=["usual"])
    assert ran() == ["inbox", "unusual"]
    bad = project.write("inbox/bad.csv", "item,amount\npan,free\n")
    assert [server.tick(5)["status"] for _ in range(5)] == ["failed"] * 5
    assert server.job()["failing"]
    bad.unlink()
    assert server.tick(5)["status"] == "success"
