"""Where the environment says that the store and its key are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from palisade.errors import PalisadeError, printable
from palisade.services.vault import Vault
from palisade_db import Database


@dataclass(frozen=True)
class Location:
    folder: Path
    url: str | None = field(repr=False)
    key: str | None = field(repr=False)

    @classmethod
    def of(cls, environ: Mapping[str, str]) -> "Location":
        url, key = environ.get("PALISADE_DATABASE_URL"), environ.get("PALISADE_STORE_KEY")
        return cls(_data_folder(environ), url, key)

    @property
    def key_file(self) -> Path:
        return self.folder / "store.key"

    def open_database(self) -> Database:
        if not (self.url and self.key):
            _create(self.folder)
        return Database(self.url or self.folder / "palisade.db")

    def open_vault(self, database: Database) -> Vault:
        return Vault.open(database, self.key_file, self.key)


def _data_folder(environ: Mapping[str, str]) -> Path:
    shared = Path(environ.get("XDG_DATA_HOME", ""))
    default = (shared if shared.is_absolute() else Path("~/.local/share")) / "palisade"
    folder = Path(environ.get("PALISADE_DATA_DIR") or default)
    try:
        return folder.expanduser().absolute()
    except RuntimeError:
        raise PalisadeError(
            f"{printable(str(folder))}: there is no such home folder.\n"
            "Set PALISADE_DATA_DIR to a full path."
        ) from None


def _create(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise PalisadeError(
            f"{printable(str(folder))}: cannot create the data folder: {error.strerror}.\n"
            "Set PALISADE_DATA_DIR to a folder that you can write."
        ) from None
