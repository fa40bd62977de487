"""Where the notebooks and the papers' recipes are, and which project a running notebook belongs to."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from ctensemble.errors import InputError, listed, unknown

_PACKAGE = Path(__file__).parent
HOME = _PACKAGE if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parents[1]  # a wheel, or the checkout
RUNNING = "CTENSEMBLE_NOTEBOOK"  # set by the command: the notebook that it runs

_left: list[Path] = []  # the notebooks folder, once its kernel has moved to the project's root


def notebooks() -> dict[str, Path]:
    """`notebooks/01_et_net.ipynb` goes by the name `et-net`."""
    paths = sorted((HOME / "notebooks").glob("*_*.ipynb"))
    return {path.stem.partition("_")[2].replace("_", "-"): path for path in paths}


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


def _headless_notebook() -> Path | None:
    """Papermill tells its kernel nothing, so its own command line is read."""
    import psutil

    with suppress(psutil.Error):  # another user's process, as under a hub, is no papermill of ours
        parent = psutil.Process().parent()
        if "ipykernel" in sys.modules and parent and "papermill" in " ".join((words := parent.cmdline())[:3]):
            start = os.environ.get("PWD", "") if any(word.startswith("--cwd") for word in words) else parent.cwd()
            paths = [Path(start, word) for word in words if word.endswith(".ipynb")]
            return next((path.resolve() for path in paths if path.is_file()), None)
    return Path(os.environ[RUNNING]) if RUNNING in os.environ else None


def running_notebook() -> Path | None:
    session = Path(os.environ.get("JPY_SESSION_NAME", ""))
    return _headless_notebook() or (session if "ipykernel" in sys.modules and session.is_file() else None)


def enter_project() -> None:
    """JupyterLab starts a kernel in `notebooks`, where nobody types their paths from."""
    here = Path.cwd()
    in_project = here.name == "notebooks" and (here.parent / "papers").is_dir()
    if in_project and "ipykernel" in sys.modules and not _headless_notebook():
        _left.append(here)
        os.chdir(here.parent)


def typed_path(text: object) -> Path:
    """From the project's root, or else from the notebook's own folder."""
    path = Path(str(text)).expanduser()
    return next((start / path for start in _left if not path.exists() and (start / path).exists()), path)


def paper_folder(name: str, project: str | None = None) -> Path:
    """The one in the running notebook's own project comes before the packaged one."""
    notebook = running_notebook()
    near = notebook.parents[:2] if notebook else [Path(project or "."), Path.cwd(), Path.cwd().parent]
    for home in *near, *([Path(project)] if project else []), HOME:
        if (home / "papers" / name / "recipe.toml").exists():
            return (home / "papers" / name).resolve()
    raise InputError(f"There is no papers/{name}/recipe.toml beside the notebooks folder.")


def copy_out(target: Path) -> None:
    """Each copied study is told its project, for the runners that do not say which notebook they run."""
    study = json.dumps(f'", globals(), project={json.dumps(str(target.resolve()))})')[1:-1]
    sources = [*HOME.glob("notebooks/*.ipynb"), *HOME.glob("papers/*/*.*")]
    copies = {
        target / source.relative_to(HOME): source.read_bytes().replace(b'\\", globals())', study.encode())
        for source in sources
    }
    if edited := [str(copy) for copy, content in copies.items() if copy.exists() and copy.read_bytes() != content]:
        raise InputError(listed("Nothing was copied, because these files would be overwritten:", edited))
    for copy, content in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
