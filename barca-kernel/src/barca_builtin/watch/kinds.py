"""The kinds of read that are reported from here. `barca.reads` has the same names, and says more."""

FILE = "file"
EXISTS = "exists"
SIZE = "size"
TIME = "time"
LINK = "link"
LISTING = "listing"
GLOB = "glob"
VARIABLE = "variable"
PACKAGE = "package"
ONCE = "once"
PROGRAM = "program"
UNSEEN = "unseen"
HOST = "host"
DATE = "date"
ZONE = "zone"
LOCAL = "local"  # The name of both, for the local time zone.
# A variable that a library asked for. It counts only for what a `.env` file says of it.
LOOKUP = "lookup"
ANY_VARIABLE = "*"
# Names of programs that have no file to be judged by.
THIS_PYTHON = "<python>"
UNTRACKED_PROGRAM = "<untracked>"
CONNECTION = "\0connection"  # In place of a path, where Python announces a connection of its own.
# `barca.files` gives this in place of a folder's descriptor. The filter lets such an open through.
OWN_READ = -0xBA2CA
