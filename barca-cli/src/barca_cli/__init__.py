"""The `barca` command, and its everyday subcommands. Other packages add theirs by the same hook."""

from barca import hookimpl
from barca.plugins import LazyCommand

BARCA_SETTINGS: dict[str, type] = {}
_COMMANDS = {
    "get": "Bring assets and sensors up to date",
    "run": "Run tasks, and what they need",
    "retry": "Run what a run left undone",
    "list": "List the nodes",
    "plan": "List the steps",
    "graph": "Draw the graph, in the terminal or as Mermaid or DOT",
    "status": "Show each node's state, and why",
    "show": "Show a node's definitions, results and observed reads",
    "compare": "Show a node's results side by side",
    "pin": "Roll an asset back to a run's result, and hold it there",
    "unpin": "Lift a pin",
    "accept": "Keep a node's results through a harmless edit, a move or a rename",
    "forget": "Drop a node's results",
    "limits": "Show who holds each limit, and who waits",
    "history": "List past runs, or show one",
    "logs": "Print what a run's steps printed",
    "stats": "Show how often and how long a node has run",
    "gc": "Remove old results, never a current one",
    "doctor": "Check the project, the plugins and the store",
    "backup": "Copy the store and its artifacts to a backup",
    "restore": "Bring a backup back",
    "plugins": "List the installed plugins",
    "init": "Start a project",
    "completion": "Print a script that completes commands and names in a shell",
}


@hookimpl
def barca_commands() -> dict[str, LazyCommand]:
    return {
        name: LazyCommand(f"barca_cli.commands.{name}", text) for name, text in _COMMANDS.items()
    }
