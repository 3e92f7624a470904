"""A Dask worker's side of a shipment: unpack it, and make a context that is true on this machine."""

from __future__ import annotations

import os
import shutil
import sys
from zipfile import ZipFile

from barca.errors import BarcaError, StorageError
from barca.jobs import Context
from barca.plugins import Plugins
from barca.protocols import ArtifactStore, RemoteStore
from barca.tuples import NamedTuple
from barca_exec_dask.shipping import Parcel, matches
from barca_exec_dask.watching import WatchEveryStep


class Site(NamedTuple):
    """What the coordinator needs in order to judge the reads that are made here."""

    prefix: str  # Put before each of the coordinator's paths; "" where the folder is shared.
    packages: dict[str, str]  # Versions, by top-level module.


def settle(parcel: Context | Parcel, scratch: str) -> tuple[Context, Site | None]:
    if isinstance(parcel, Context):
        return parcel, None
    plugins = Plugins.find()
    installed = plugins.installed
    assert installed
    table = [entry for entry in plugins.table if entry.name in parcel.plugins]
    needed = {name for name, is_needed in parcel.plugins.items() if is_needed}
    if missing := needed - {entry.name for entry in table}:
        raise BarcaError(
            f"lacks the plugin '{min(missing)}'",
            "Install it there, or name it in disable_plugins in barca.toml.",
        )
    artifacts = parcel.artifacts
    cache = os.path.join(os.path.dirname(scratch), "barca-artifacts")  # For all of the slots.
    if isinstance(artifacts, RemoteStore):
        artifacts = artifacts.cached_in(cache)
    # The copy has the original's whole path, so that `../lib` is still beside it.
    prefix = scratch if parcel.archive else ""
    if parcel.archive:
        _unpack(parcel, artifacts, prefix)
    elif not os.path.isdir(parcel.root):
        raise BarcaError(
            f"does not have the folder {parcel.root}",
            "Mount it there, or take it out of `shared_folders` under [plugins.dask].",
        )
    own = {name: text for name, text in os.environ.items() if not matches(name, parcel.variables)}
    # A step's inputs are loaded from these, which is no read of the project's files.
    stores = [os.path.join(folder, "") for folder in (cache, parcel.home)]
    context = Context(
        token=parcel.token,
        born_after=0.0,
        root=prefix + parcel.root,
        path=[prefix + folder for folder in parcel.path]
        + [folder for folder in sys.path if folder],
        libraries=installed.library_paths() + plugins.code_paths() + stores,
        sources=parcel.sources,
        environ={**own, **parcel.environ},
        salt=parcel.salt,
        cache=None,
        artifacts=artifacts,
        formats=parcel.formats,
        plugins=table,
        extra_plugins=[*parcel.extra_plugins, WatchEveryStep()],
        env=parcel.env,
        largest_outputs=parcel.largest_outputs,
        is_vetted=True,
    )
    return context, Site(prefix, {name: installed.version(name) for name in installed.packages})


def _unpack(parcel: Parcel, artifacts: ArtifactStore, prefix: str) -> None:
    try:
        archive = ZipFile(artifacts.fetch(parcel.archive))
    except FileNotFoundError:
        raise StorageError(
            "cannot see this project's artifact store",
            'Use one that every machine reaches, such as artifacts = "fsspec" in barca.toml.',
        ) from None
    os.makedirs(prefix + parcel.root, exist_ok=True)
    with archive:
        for place, file in enumerate(parcel.files):
            os.makedirs(os.path.dirname(path := prefix + file.path), exist_ok=True)
            with archive.open(str(place)) as source, open(path, "wb") as copy:
                shutil.copyfileobj(source, copy)
            os.chmod(path, file.mode & 0o777 | 0o600)
            os.utime(path, ns=(file.modified_ns, file.modified_ns))
