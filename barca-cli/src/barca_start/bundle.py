"""Keeps the bytecode of Barca, and of the standard modules that it imports, in one file.

A command imports some 200 small modules. Searching for each and opening its own `.pyc` file takes
a tenth of a short run. The bundle lies beside those files, and stands in for one only while the
module's source has the size and the time that it had.
"""

import marshal
import mmap
import os
import sys

# `importlib.machinery` has the same classes, and would itself be imported the slow way.
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import CodeType, ModuleType

Stamp = tuple[int, int]
Index = dict[str, tuple[Stamp, int, int, str]]  # By source file: its stamp, start, end and `.pyc`.
_INDEX_START_BYTES = 8
_LIBRARY = os.path.dirname(os.__file__)
# Python lists an archive of its library, which hardly any installation has, before the folder.
_STANDARD_PATH = [
    "{}/python{}{}.zip".format(os.path.dirname(_LIBRARY), *sys.version_info),
    _LIBRARY,
]
# Named one by one, since a project's module must never be kept, and may be called `barca_utils`.
_OWN_PACKAGES = frozenset({
    "barca", "barca_builtin", "barca_cli", "barca_exec_process", "barca_frames", "barca_serve",
    "barca_store_sqlite", "barca_views", "pluggy",
})  # fmt: skip


class Bundle:
    """A finder for `sys.meta_path`.

    The file has each module's code, then the index, and then the place where the index starts.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._missing: set[str] = set()
        self._index: Index = {}
        try:
            with open(path, "rb") as file:  # It is only ever replaced whole, so mapping is safe.
                self._data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            index_start = int.from_bytes(self._data[-_INDEX_START_BYTES:], "little")
            self._index = dict(marshal.loads(self._data[index_start:]))
        except (OSError, ValueError, EOFError, TypeError):
            pass

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if package not in _OWN_PACKAGES and package not in sys.stdlib_module_names:
            return None
        spec = self._without_searching(name, path) or self._by_searching(name, path, target)
        if spec and spec.origin and type(spec.loader) is _Loader:
            _, start, end, spec.cached = self._index[spec.origin]
            spec.loader.code = memoryview(self._data)[start:end]
        return spec

    def _without_searching(self, name: str, path: "Sequence[str] | None") -> ModuleSpec | None:
        """A module that is in the first folder that Python would look in."""
        if not (folders := path or _standard_folders()):
            return None
        stem = f"{folders[0]}/{name.rpartition('.')[2]}"
        for file, inside in (f"{stem}/__init__.py", [stem]), (f"{stem}.py", None):
            if self._has(file):
                spec = ModuleSpec(name, _Loader(name, file), origin=file)
                spec.has_location, spec.submodule_search_locations = True, inside
                return spec
        return None

    def _by_searching(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None"
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            if self._has(spec.origin):
                spec.loader = _Loader(name, spec.origin)
            elif _may_be_kept(name.partition(".")[0], spec.origin):
                self._missing.add(spec.origin)
        return spec

    def _has(self, file: str) -> bool:
        return file in self._index and self._index[file][0] == _stamp(file)

    def save(self) -> None:
        """Write the bundle anew if this command has needed a module that it lacks."""
        folder = os.path.dirname(self._path)
        if not self._missing or sys.dont_write_bytecode or not os.access(folder, os.W_OK):
            return
        from contextlib import suppress
        from importlib.util import cache_from_source

        data, index = bytearray(), Index()
        for file in sorted({*self._index, *self._missing, *_compiled_files_of_barca()}):
            stamp, start = _stamp(file), len(data)
            with suppress(OSError, SyntaxError):  # It has gone, or is being edited.
                data += self._code_of(file)
                index[file] = stamp, start, len(data), cache_from_source(file)
        data += marshal.dumps(index) + len(data).to_bytes(_INDEX_START_BYTES, "little")
        staged = f"{self._path}.{os.urandom(4).hex()}"
        try:
            with open(staged, "wb") as out:
                out.write(data)
                os.fsync(out.fileno())
            os.replace(staged, self._path)
        except OSError:
            with suppress(OSError):
                os.unlink(staged)

    def _code_of(self, file: str) -> bytes:
        if self._has(file):
            _, start, end, _ = self._index[file]
            return self._data[start:end]
        return marshal.dumps(SourceFileLoader(file, file).get_code(file))


class _Loader(SourceFileLoader):
    code: memoryview

    def get_code(self, fullname: str) -> "CodeType":
        code: CodeType = marshal.loads(self.code)
        return code


def _may_be_kept(package: str, file: str) -> bool:
    """Not a project's module that has the name of a standard one."""
    return package in _OWN_PACKAGES or file.startswith(f"{_LIBRARY}/{package}")


def _standard_folders() -> list[str]:
    """Empty once `PYTHONPATH` or a project comes first, as those may shadow a standard module."""
    return sys.path[1:2] if sys.path[:2] == _STANDARD_PATH else []


def _stamp(file: str) -> Stamp:
    try:
        status = os.stat(file)
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


def _compiled_files_of_barca() -> list[str]:
    """Workers import modules that a command does not."""
    from importlib.util import cache_from_source
    from pathlib import Path

    packages = [sys.modules.get(name) for name in _OWN_PACKAGES]
    folders = [folder for package in packages for folder in getattr(package, "__path__", ())]
    files = [str(file) for folder in folders for file in Path(folder).rglob("*.py")]
    return [file for file in files if os.path.exists(cache_from_source(file))]
