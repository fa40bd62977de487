import functools
import hashlib
import http.server
import shutil
import threading
from pathlib import Path

import pytest

from ctensemble import InputError, load_cohort
from ctensemble.sources.download import DOWNLOADS, Download, File
from factories import picture, save

LIST = "md5:" + hashlib.md5(b"a\nb\n").hexdigest()


@pytest.fixture
def served(tmp_path, empty_cache):
    for index, name in enumerate(["COVID/Covid (1).png", "non-COVID/Non-Covid (1).png"]):
        save(tmp_path / "set" / name, picture(index))
    archive = Path(shutil.make_archive(tmp_path / "www" / "set", "zip", tmp_path / "set"))
    (tmp_path / "www" / "list.txt").write_text("a\nb\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", archive
        server.shutdown()


def test_a_set_downloads_once_from_the_mirror_that_has_it(served, monkeypatch):
    address, archive = served
    files = File("set.zip", f"sha256:{hashlib.sha256(archive.read_bytes()).hexdigest()}"), File("list.txt", LIST, False)
    monkeypatch.setitem(DOWNLOADS, "sars-cov-2", Download("its home", (f"{address}gone/", address), files))
    assert load_cohort("sars-cov-2").known_as == "sars-cov-2"
    archive.unlink()
    assert len(load_cohort("sars-cov-2").table) == 2


@pytest.mark.parametrize(
    "file",
    [File("set.zip", "md5:" + "0" * 32), File("absent.zip", "md5:0"), File("list.txt", "md5:" + "0" * 32, False)],
)
def test_a_failed_download_says_what_to_do(served, monkeypatch, file):
    monkeypatch.setitem(DOWNLOADS, "sars-cov-2", Download("its home", (served[0],), (file,)))
    with pytest.raises(InputError, match="(?s)its home.*--data FOLDER"):
        load_cohort("sars-cov-2")


def test_covid_ct_unpacks_into_a_cohort(shared, served, monkeypatch):
    address, archive = served
    www = shutil.copytree(shared / "data/covid-ct", archive.parent / "covid", copy_function=shutil.copyfile)
    files = list(DOWNLOADS["covid-ct"].files)
    for index, file in enumerate(files[:2]):
        zipped = Path(shutil.make_archive(archive.parent / Path(file.name).stem, "zip", www, Path(file.name).stem))
        files[index] = File(f"../{zipped.name}", f"md5:{hashlib.md5(zipped.read_bytes()).hexdigest()}")
    monkeypatch.setitem(DOWNLOADS, "covid-ct", Download("its home", (f"{address}covid/",), tuple(files)))
    assert load_cohort("covid-ct").table["patient"].nunique() == 384
