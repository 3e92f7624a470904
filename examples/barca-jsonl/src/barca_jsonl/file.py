"""The file of commits: adding to it, replacing it, and keeping up with other processes."""

import fcntl
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from barca.errors import DamagedLedger, StorageError
from barca_jsonl.commits import Commit, decode, encode
from barca_jsonl.tables import Tables


class CommitFile:
    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / "ledger.jsonl"
        self.threads = threading.RLock()
        self.is_locked = False
        with self.storage_errors(), self.locked():
            if not self.path.exists():
                self.rewrite(Commit(Tables().contents()._replace(salt=secrets.token_hex(16))))
            self.open()

    def open(self) -> None:
        self.file = self.path.open("rb", buffering=0)
        self.tables, self.end = Tables(), 0  # `end` is where the commits in `tables` end.

    @contextmanager
    def reading(self) -> Iterator[Tables]:
        """All that has been committed. Nobody else can commit until the block ends."""
        with self.storage_errors(), self.locked():
            if not os.path.samestat(os.fstat(self.file.fileno()), self.path.stat()):
                self.file.close()
                self.open()
            # A line with no end is from a writer that died. The next commit replaces it.
            self.file.seek(self.end)
            *lines, _ = self.file.readall().split(b"\n")
            for line in lines:
                self.tables.apply(self.decode(line))
                self.end += len(line) + 1
            yield self.tables

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other threads and processes out. This thread may come in again."""
        with self.threads:
            if self.is_locked:
                yield
                return
            with (self.folder / "lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                self.is_locked = True
                try:
                    yield
                finally:
                    self.is_locked = False
                    fcntl.flock(lock, fcntl.LOCK_UN)  # A fork may still have it open.

    def append(self, commit: Commit) -> None:
        line = encode(commit)
        with self.reading(), self.path.open("ab") as file:
            file.truncate(self.end)
            file.write(line)
            file.flush()
            os.fsync(file.fileno())

    def rewrite(self, commit: Commit) -> None:
        draft = self.folder / "draft"
        with self.storage_errors(), self.locked():
            with draft.open("wb") as file:
                file.write(encode(commit))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)

    def decode(self, line: bytes) -> Commit:
        try:
            return decode(line)
        except ValueError as error:
            cause = f"{self.path} is damaged: {error}"
            raise DamagedLedger(cause, "Restore a backup.", self.set_aside) from None

    def set_aside(self) -> str:
        return str(self.folder.rename(f"{self.folder}.damaged-{secrets.token_hex(4)}"))

    @contextmanager
    def storage_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = f"Check {self.folder} and the space on its disk."
            raise StorageError(f"the ledger cannot be used: {error}", remedy) from error
