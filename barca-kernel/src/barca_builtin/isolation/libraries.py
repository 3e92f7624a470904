"""What is known of libraries. Of any other, the worst is assumed, which costs only time."""

from __future__ import annotations

from enum import IntEnum
from functools import cache

from barca_builtin.runtime import environment


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Effect(IntEnum):
    """What using a part of a library may leave behind in the process."""

    NONE = 0
    UNKNOWN = 1
    CHANGES = 2  # It is there to change the process.


# Importing one changes no other code's results, and the process can be forked afterwards.
_HELD = _words("""
    PIL boto3 botocore dateutil duckdb h5py httpx jinja2 joblib lightgbm lxml matplotlib networkx
    numpy openpyxl orjson pandas plotly polars pyarrow pydantic pytz requests scipy seaborn shapely
    sklearn sqlalchemy statsmodels threadpoolctl torch urllib3 xarray xgboost yaml
""")
# Other libraries import these to open a URL, a database or a file. fsspec must not be held: it
# takes endpoints from the environment as it loads, and a project's `.env` may have yet to set them.
DRIVERS = _words("fsspec psycopg psycopg2 pymysql s3fs xlrd xlsxwriter")
# How the variables start or end that they, and the native code under them, read as they load.
_VARIABLE_STARTS = tuple(b"""
    ARROW_ CUDA_ HDF5_ JOBLIB_ LOKY_ MATPLOTLIB MKL_ MPL NPY_ NUMPY_ OMP_ OPENBLAS_ PANDAS_ PILLOW_
    POLARS_ PYDANTIC_ PYTORCH_ SCIPY_ SKLEARN_ TORCH_
""".split())  # fmt: skip
_VARIABLE_END = b"_THREADS"
# These decide which file an import finds, or which settings a library finds as it loads.
_STEER_IMPORTS = (
    "contextlib.chdir", "dotenv.", "os.chdir", "os.environ", "os.putenv", "site.",
    "sys.meta_path", "sys.modules", "sys.path", "unittest.mock.patch",
)  # fmt: skip
_ONLY_READ = (".copy", ".get", ".items", ".keys", ".values")

# These keep nothing from one call to the next, except through the names that follow.
_PLAIN = _words("""
    abc array ast barca base64 binascii bisect builtins bz2 calendar cmath codecs collections
    colorsys configparser contextlib copy copyreg csv dataclasses datetime decimal difflib email
    enum errno fnmatch fractions functools genericpath glob graphlib gzip hashlib heapq hmac html
    io ipaddress itertools json lzma math numbers operator os pathlib pickle platform posix
    posixpath pprint re reprlib secrets shlex shutil stat statistics string struct tarfile tempfile
    textwrap time tomllib traceback types typing unicodedata uuid xml zipfile zlib zoneinfo
""")
# So do these, but they may start threads or use up random numbers, which a template must not.
_HEAVY = _words("""
    asyncio cloudpickle concurrent dateutil duckdb numpy orjson pandas polars pyarrow pydantic pytz
    queue random scipy socket sqlite3 subprocess threading yaml
""")
_HARMLESS = (
    "logging.getLogger", "os.environ", "sys.executable", "sys.exit", "sys.maxsize", "sys.platform",
    "sys.stderr", "sys.stdout", "sys.version", "urllib.parse", "warnings.warn",
)  # fmt: skip
# Each adds a handler if there is none, which is taken away again.
_LOGGING = frozenset(
    f"logging.{name}" for name in "critical debug error exception info log warning".split()
)
_ALWAYS_CHANGE = _words("""
    atexit faulthandler gc importlib matplotlib pylab resource seaborn signal sys unittest warnings
""")
_CHANGING_NAMES = _words("""
    Config DefaultContext Kernel basicConfig
    captureWarnings chroot closerange config dup2 extensions field_size_limit install_opener nice
    options plotting putenv sched_setaffinity tzset umask unsetenv use
""")
_CHANGING_STARTS = ("add_", "set", "reset", "register", "unregister", "enable", "disable", "plot")
_ONLY_LOOK_LIKE_THEM = ("setdiff", "setxor", "setitem")
_UNKNOWN_NAMES = _words("fork manual_seed seed")
_UNKNOWN_MEMBERS = (
    "barca.duckdb_connection", "barca.get", "barca.run", "duckdb.default_connection",
    "duckdb.execute",
)  # fmt: skip
# Of any object. They draw on the current figure, configure a logger, or lead to any state at all.
CHANGING_ATTRIBUTES = _words("""
    __builtins__ __closure__ __code__ __defaults__ __globals__ __kwdefaults__ __subclasses__
    addFilter addHandler boxplot cache_clear f_globals model_rebuild handlers hist plot propagate removeFilter
    removeHandler setLevel
""")
LOGGER_SETTINGS = _words("disabled filters level")  # To assign one may be to configure a logger.


def package_of(name: str) -> str:
    """A native half, such as `_json`, is taken for its package."""
    return name.partition(".")[0].lstrip("_")


def can_be_held(module: str) -> bool:
    """Whether a worker may have it imported for steps that do not ask for it."""
    return module.partition(".")[0] in _HELD and ".experimental" not in module


def load_time_variables() -> dict[bytes, bytes]:
    return {
        name: value
        for name, value in environment.raw().items()
        if name.startswith(_VARIABLE_STARTS) or name.endswith(_VARIABLE_END)
    }


def steers_imports(member: str) -> bool:
    """Whether to call this, or to assign into it, can change what a later import gives."""
    return member.startswith(_STEER_IMPORTS) and not member.endswith(_ONLY_READ)


def is_plain(member: str) -> bool:
    return package_of(member) in _PLAIN or member.startswith(_HARMLESS)


@cache
def effect_of(member: str) -> Effect:
    """`member` is a dotted name that starts with its module, as `numpy.random.seed` does."""
    package, names = package_of(member), member.split(".")[1:]
    if member.startswith(_HARMLESS) or member.startswith("builtins.set"):
        return Effect.CHANGES if member == "builtins.setattr" else Effect.NONE
    if member in _LOGGING:
        return Effect.NONE
    if package in _ALWAYS_CHANGE or member == "copyreg.pickle" or any(map(_changes, names)):
        return Effect.CHANGES
    is_known = package in _PLAIN or package in _HEAVY
    # A module that is handed on whole may be put to any use.
    if not (is_known and names) or _UNKNOWN_NAMES.intersection(names):
        return Effect.UNKNOWN
    return Effect.UNKNOWN if member.startswith(_UNKNOWN_MEMBERS) else Effect.NONE


def _changes(name: str) -> bool:
    is_setter = name.startswith(_CHANGING_STARTS) and not name.startswith(_ONLY_LOOK_LIKE_THEM)
    return is_setter or name in _CHANGING_NAMES
