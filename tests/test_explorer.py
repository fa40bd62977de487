import json
import os
import re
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
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from ctensemble import MeanVote, Plan, add_ensemble, cross_predict, library, load_cohort, load_run, save_run, split
from ctensemble.figures.curves import point_metrics
from ctensemble.widgets import CaseBrowser, FusionExplorer, ThresholdExplorer
from factories import tiny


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
            labels = [str(one) for one in getattr(control, "_options_labels", ())]
            assert "MRN0" not in re.sub(r"base64,[^\"]+", "", explorer.view.value) + "".join(labels)


def test_the_browser_opens_on_the_worst_slice_and_every_repeat_can_be_seen(manifest, tmp_path):
    cohort = load_cohort(manifest)
    singles = cross_predict([tiny(), tiny("tiny_b")], cohort, split(cohort, Plan(2, repeats=2)))
    run = load_run(save_run(add_ensemble(singles, "vote", MeanVote()), tmp_path).folder)
    browser, fusion, key = CaseBrowser(run), FusionExplorer(run), pd.read_csv(tmp_path / "pseudonyms.csv")
    fusion.choice.test.value = True
    for repeat in 1, 2:
        browser.repeat.value = fusion.choice.repeat.value = repeat
        rows = run.tested.select(model="vote", repeat=repeat)
        assert f"<td>{point_metrics(rows.at('patient'))['auc']:.3f}</td>" in fusion.view.value
        beliefs = rows.table.assign(belief=rows.probabilities[range(len(rows.table)), rows.truth]).sort_values("belief")
        for index, worst in enumerate(beliefs.drop_duplicates("patient")["image"][:6]):
            browser.patient.index = index
            assert key["pseudonym"][key["stands for"] == worst].item() in browser.view.value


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
        expect(cases.locator("td").first).not_to_have_css("padding-left", "0px")
        stills = page.locator(".ctensemble[class*=still-]")
        expect(stills).to_have_count(3)
        assert not any(still.is_visible() for still in stills.all()) and "MRN0" not in page.inner_text("body")

        page.evaluate("window.jupyterapp.commands.execute('docmanager:save')")
        page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.shutdown()")
        page.reload()
        expect(page.get_by_text("model not found")).to_have_count(3)
        assert all(still.is_visible() for still in stills.all()) and "model not found" not in page.inner_text("body")
