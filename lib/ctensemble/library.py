"""Where the notebooks and the papers' recipes are."""

import os
import shutil
from pathlib import Path

from ctensemble.errors import InputError, listed, unknown

_PACKAGE = Path(__file__).parent
HOME = _PACKAGE if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parents[1]  # a wheel, or the checkout
WORKSPACE = "CTENSEMBLE_WORKSPACE"  # set by the command: the folder above the notebook that it runs


def notebooks() -> dict[str, Path]:
    """`notebooks/01_et_net.ipynb` goes by the name `et-net`."""
    return {
        path.stem.partition("_")[2].replace("_", "-"): path for path in sorted((HOME / "notebooks").glob("*.ipynb"))
    }


def papers() -> list[str]:
    return [name for name in notebooks() if (HOME / "papers" / name / "published.csv").exists()]


def find_notebook(name: str) -> Path:
    if name in notebooks():
        return notebooks()[name]
    if not name.endswith(".ipynb"):
        raise unknown("notebook", name, [*notebooks(), "all"])
    if not Path(name).is_file():
        raise InputError(f"The notebook {name} does not exist.")
    return Path(name).resolve()


def paper_folder(name: str) -> Path:
    """A copy made by `ctensemble init` comes before the packaged one."""
    near = [Path(os.environ[WORKSPACE])] if WORKSPACE in os.environ else [Path.cwd(), Path.cwd().parent]
    for home in *near, HOME:
        if (home / "papers" / name / "recipe.toml").exists():
            return home / "papers" / name
    raise InputError(f"There is no papers/{name}/recipe.toml beside the notebooks folder.")


def copy_out(target: Path) -> None:
    sources = [*notebooks().values(), *(path for path in (HOME / "papers").glob("*/*") if path.is_file())]
    copies = {target / source.relative_to(HOME): source for source in sources}
    if edited := [
        str(copy) for copy, source in copies.items() if copy.exists() and copy.read_bytes() != source.read_bytes()
    ]:
        raise InputError(listed("Nothing was copied, because these files would be overwritten:", edited))
    for copy, source in copies.items():
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
