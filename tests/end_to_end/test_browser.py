"""The report and the real MLflow UI, in headless Chromium."""

import os
import re
import shutil
import signal

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

from tests.end_to_end.harness import PATIENCE, assert_whole, free_port
from tests.helpers import made_up_study

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
NAME = """=<script>document.title='run'; "$x_1$\""""
SOURCE = {"name": NAME, "teacher.family": "ssm", "grid": {"learner.capacity": [10, 40]}, "seeds": 1}

pytestmark = pytest.mark.skipif(
    not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver (Debian: chromium-driver)"
)


@pytest.fixture(scope="module")
def browser(sandbox):
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    for flag in (
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={sandbox.path / 'profile'}",
        "--window-size=1600,1200",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
        yield driver


def shown(browser, text):
    """The innermost visible element that holds exactly this text."""
    script = """return [...document.querySelectorAll('body *')].reverse().find(
        e => e.textContent.trim() === arguments[0] && e.offsetParent)"""
    return WebDriverWait(browser, PATIENCE / 3).until(
        lambda b: b.execute_script(script, text), text
    )


def click(browser, text):
    browser.execute_script("arguments[0].click()", shown(browser, text))


def picture_widths(browser):
    return browser.execute_script("return [...document.images].map(i => i.naturalWidth)")


def browse_mlflow(sandbox, browser, root, by_link):
    """Opens a run's metrics and the summary's map. It fails where one does not appear."""
    port = free_port()
    ui = sandbox.cli("ui", root, "--port", port)
    ui.wait_until(lambda: "Serving on" in ui.output, "the server")
    if by_link:
        browser.get(re.search(r"http\S+runs\S+", ui.output)[0])
    else:
        browser.get(f"http://127.0.0.1:{port}/#/experiments")
        click(browser, "Model training")
        click(browser, NAME)
    click(browser, "ssm capacity=40 seed=0")
    shown(browser, "extrapolation_nmse")
    shown(browser, "0.5")
    browser.back()
    click(browser, "summary")
    shown(browser, "count_fits_only")
    browser.get(browser.current_url.partition("?")[0] + "/artifacts")
    click(browser, "figures")
    click(browser, "map.png")
    WebDriverWait(browser, PATIENCE / 5).until(lambda b: max(picture_widths(b), default=0) > 900)
    ui.process.send_signal(signal.SIGINT)
    ui.finish(130)


@pytest.fixture(scope="module")
def moved(sandbox):
    """A results root that was reported on, and then renamed."""
    results = made_up_study(sandbox.path / "first", SOURCE, lambda *_: "fits_only")
    sandbox.cli("report", results.path).finish()
    return (sandbox.path / "first").rename(sandbox.path / "moved")


@pytest.fixture
def report(browser, moved, tmp_path):
    """The browser, on a copy of report.html that has no other file beside it."""
    browser.get(f"file://{shutil.copy(moved / NAME / 'report.html', tmp_path)}")
    return browser


def test_the_report_alone_shows_its_findings(report):
    assert "2 fit but fail to extrapolate" in report.find_element(By.ID, "findings").text


def test_the_report_alone_shows_its_figures(report):
    assert len(picture_widths(report)) == 5
    assert min(picture_widths(report)) > 900


def test_a_name_that_holds_a_script_stays_text_in_the_report(report):
    assert report.title == report.find_element(By.TAG_NAME, "h1").text == NAME
    assert not report.find_elements(By.TAG_NAME, "script")


def test_mlflow_shows_the_runs_and_figures_of_a_moved_root(sandbox, browser, moved):
    browse_mlflow(sandbox, browser, moved, by_link=False)
    assert_whole(moved / NAME, 2)


def test_mlflow_is_rebuilt_where_its_database_is_gone(sandbox, browser, moved, tmp_path):
    shutil.copytree(moved / NAME, tmp_path / NAME)
    browse_mlflow(sandbox, browser, tmp_path, by_link=True)
    assert_whole(tmp_path / NAME, 2)
