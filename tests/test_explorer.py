import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from ctensemble import library, load_run
from ctensemble.widgets import CaseBrowser, FusionExplorer, ThresholdExplorer


def test_equal_weights_give_the_runs_own_score_and_test_rows_are_marked(finished):
    run = load_run(finished)
    explorer = FusionExplorer(run)
    assert "Validation rows" in explorer.view.value
    explorer.choice.test.value = True
    assert "Exploratory" in explorer.view.value
    assert f"<td>{run.score()['value']:.3f}</td>" in explorer.view.value


@pytest.mark.parametrize("kind", [ThresholdExplorer, FusionExplorer, CaseBrowser])
def test_every_option_of_every_control_draws(finished, kind):
    explorer = kind(load_run(finished))
    for control in (control for row in explorer.widget.children[:-1] for control in row.children):
        for index in range(min(5, len(getattr(control, "options", ())))):
            control.index = index
            assert "<img" in explorer.view.value
            assert "MRN0" not in explorer.view.value.rpartition('">')[2]


@pytest.fixture
def lab(finished, tmp_path):
    notebook = nbformat.read(library.notebooks()["explore"], 4)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs, cell.source = [], cell.source.replace("run = None", f"run = {str(finished)!r}")
    nbformat.write(notebook, tmp_path / "explore.ipynb")
    token, homes = secrets.token_hex(), ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    offline = [
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = os.environ | {"JUPYTER_TOKEN": token} | dict.fromkeys(homes, str(tmp_path / "jupyter"))
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options, *offline], cwd=tmp_path, env=environment
    ) as server:
        try:
            for _ in range(600):
                with suppress(OSError, ValueError, StopIteration):
                    port = json.loads(next(tmp_path.glob("jupyter/jpserver-*.json")).read_text())["port"]
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}", token
        finally:
            server.terminate()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_the_controls_work_in_jupyterlab(lab, finished):
    address, token = lab
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(f"{address}/api/contents")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1200, "height": 4000})
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        page.goto(f"{address}/lab/tree/explore.ipynb?token={token}")
        page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'")
        page.evaluate("void window.jupyterapp.commands.execute('notebook:run-all-cells')")
        threshold, fusion, cases = (page.locator(".widget-html-content").nth(index) for index in range(3))
        expect(cases).to_contain_text("Test rows of fold")

        own = round(load_run(finished).info["thresholds"]["patient"], 3)
        expect(threshold.locator("td").first).to_have_text(f"{own:.3f}")
        page.locator(".noUi-handle").first.press("ArrowRight")
        expect(threshold).to_contain_text(f"-p threshold {own + 0.001:.3f}")
        page.get_by_label("Rule").select_option("dempster-shafer")
        expect(fusion).to_contain_text("dempster-shafer")
        page.get_by_label("Heat map").select_option("Grad-CAM++")
        expect(cases).to_contain_text("Grad-CAM++ for")
