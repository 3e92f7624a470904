"""What the source reader assumes about well-known names. Any other name may do anything."""

import re

from barca_builtin.index.syntax.forms import VARIABLE


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Calls that change none of their arguments.
PURE_FUNCTIONS = _words("""
    abs all any bool bytes chr dict divmod enumerate float format frozenset int isinstance len
    list max min ord pow range repr reversed round set sorted str sum tuple type zip
""")
PURE_METHODS = _words("""
    copy count endswith format get index items join keys lower lstrip replace rsplit rstrip split
    splitlines startswith strip title upper values zfill
""")
# Calls whose result cannot be changed, or is not new.
FROZEN_RESULTS = _words("""
    Decimal NewType Path PurePath TypeVar ZoneInfo abs absolute abspath bool bytes compile cwd date
    datetime dirname expanduser float format frozenset getLogger get_logger getenv home int join
    joinpath len lower max min namedtuple periods range read_bytes read_text realpath resolve round
    str strip sum timedelta upper with_name with_suffix
""")
CONTAINERS = _words("""
    Counter OrderedDict WeakValueDictionary count defaultdict deque dict list set
""")
MUTATORS = _words("add append appendleft extend insert put setdefault update")
# Calls that may store something in the object that they are called on.
STORERS = MUTATORS | _words("remember save set store")
# Calls that change the process for all later code.
AMBIENT = _words("""
    chdir filterwarnings load_dotenv manual_seed putenv read_env seed set_option setcontext
    setlocale tzset getcontext set_config set_default_dtype set_printoptions field_size_limit
""")
# Calls that run a module or a file which no import statement names.
IMPORTERS = _words("""
    __import__ entry_points exec_module import_module load_module module_from_spec reload run_module
    run_path walk_packages
""")
WILD_NAMES = _words("eval exec globals")
WILD_WITHOUT_ARGUMENTS = _words("locals vars")
WILD_ATTRIBUTES = _words("__globals__ __subclasses__ f_globals modules")
REFLECTIONS = {
    "__file__": "__file__",
    "__name__": "__name__",
    "__qualname__": "__name__",
    "__module__": "__name__",
    "__doc__": "__doc__",
    "getdoc": "__doc__",
    "model_json_schema": "__doc__",
}
# A subclass of one of these registers itself with its library.
AMBIENT_BASES = _words("YAMLObject")
# Classes whose docstring is data, as in a JSON schema.
DOCUMENTED_BASES = _words("BaseModel BaseSettings Signature")
# A library may look a name up for itself: `df.query("a > @LIMIT")`, `duckdb.sql("from RATES")`.
NAMES_IN_TEXT = r"(?i)(?:@|\b(?:from|join)\s+)([^\W\d]\w*)"
LOGGER_FACTORIES = _words("getLogger get_logger")
DRIVERS = _words("barca.get barca.run barca.Kernel barca.plan barca.history barca.stats")


def is_ambient(name: str) -> bool:
    return name in AMBIENT or name.startswith("register_")


def names_in_text(text: str) -> list[str]:
    """As chains that stand only for variables."""
    return (
        [name + VARIABLE for name in re.findall(NAMES_IN_TEXT, text)] if len(text) < 100_000 else []
    )
