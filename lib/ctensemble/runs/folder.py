"""An output folder, which takes results only if it is empty or already holds the same ones."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctensemble.errors import InputError
from ctensemble.files import read_json, write, write_json

FORMAT = 1
PARTIAL = "report.partial.ipynb"


def is_vacant(path: Path) -> bool:
    return not path.exists() or path.is_dir() and all(file.name in (PARTIAL, ".DS_Store") for file in path.iterdir())


def refuse_foreign(path: Path, marker: str) -> None:
    if not is_vacant(path) and not (path / marker).is_file():
        raise InputError(f"{path} holds other files, and no {marker}. Choose a new or empty folder for `out`.")


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    marker: str  # the JSON file that says what the folder holds
    identity: str

    @classmethod
    def of(cls, out: object, kind: str, name: str, identity: str) -> "OutputFolder":
        default = Path("outputs") / f"{re.sub(r'[^A-Za-z0-9+]+', '-', name)[:80]}-{identity[:8]}"
        folder = cls(default if out is None else Path(str(out)).expanduser(), f"{kind}.json", identity)
        folder.earlier()
        return folder

    def earlier(self) -> dict[str, Any]:
        """What the marker says now. Refuses a folder that holds anything else."""
        refuse_foreign(self.path, self.marker)
        if is_vacant(self.path):
            return {}
        try:
            held = read_json(self.path / self.marker)
        except ValueError:
            held = None
        if not isinstance(held, dict) or held.get("identity") != self.identity:
            raise InputError(f"{self.path} holds results for other settings or data. Choose another folder for `out`.")
        return held

    def write(self, files: dict[str, bytes | str | Path], info: dict[str, Any]) -> None:
        """A path is copied. The marker says `finished` only once everything else is in place."""
        stamp = {"format": FORMAT, "identity": self.identity}
        if not self.earlier():
            write_json(self.path / self.marker, stamp | {"finished": False})
        for name, content in files.items():
            write(self.path / name, content.read_bytes() if isinstance(content, Path) else content)
        write_json(self.path / self.marker, stamp | {"finished": True} | info)
        (self.path / PARTIAL).unlink(missing_ok=True)
