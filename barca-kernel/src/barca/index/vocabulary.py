"""What the source reader assumes about well-known names. Any other name may do anything."""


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
    joinpath len lower max min namedtuple range read_bytes read_text realpath resolve round
    str strip sum timedelta upper with_name with_suffix
""")
CONTAINERS = _words("""
    Counter OrderedDict WeakValueDictionary count defaultdict deque dict list set
""")
MUTATORS = _words("add append appendleft extend insert put setdefault update")
# Calls that change the process for all later code.
AMBIENT = _words("""
    chdir filterwarnings load_dotenv manual_seed putenv read_env seed set_option setcontext
    setlocale tzset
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
}
LOGGER_FACTORIES = _words("getLogger get_logger")
DRIVERS = _words("barca.get barca.run barca.Kernel barca.plan barca.history barca.stats")


def is_memoiser(name: str) -> bool:
    name = name.lower()
    return "cache" in name or "memo" in name or "once" in name
