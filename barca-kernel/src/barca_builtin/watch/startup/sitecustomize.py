"""Python runs this as it starts, in a step's child, whose `PYTHONPATH` begins with this folder.

It takes that out again, has the child report what it reads, and runs the real `sitecustomize`.
Any version of Python has to be able to compile it.
"""

import os
import sys

FOLDER = os.path.dirname(__file__)


def hide() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
    others = [part for part in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if part != FOLDER]
    if others:
        os.environ["PYTHONPATH"] = os.pathsep.join(others)


def start(address: str) -> None:
    """The package gets a name of its own, since Barca may not be installed here."""
    package = sys.modules["_barca_watch"] = type(sys)("_barca_watch")
    package.__path__ = [os.path.dirname(FOLDER)]
    __import__("_barca_watch.child")
    package.child.start(address)


def run_the_real_one() -> None:
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


hide()
journal = os.environ.pop("BARCA_JOURNAL", "")
try:
    run_the_real_one()
finally:
    if journal and sys.hexversion >= 0x030A0000:
        start(journal)
