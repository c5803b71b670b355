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


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    for flag in (
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={tmp_path / 'profile'}",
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


def browse_mlflow(cli, browser, root, by_link):
    port = free_port()
    ui = cli("ui", root, "--port", port)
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


def test_the_report_and_mlflow_show_everything_after_a_move_and_without_the_database(
    cli, browser, tmp_path
):
    results = made_up_study(tmp_path / "first", SOURCE, lambda *_: "fits_only")
    cli("report", results.path).finish()
    root = (tmp_path / "first").rename(tmp_path / "moved")

    alone = shutil.copy(root / NAME / "report.html", tmp_path)
    browser.get(f"file://{alone}")
    assert browser.title == browser.find_element(By.TAG_NAME, "h1").text == NAME
    assert "2 fit but fail to extrapolate" in browser.find_element(By.ID, "findings").text
    assert len(picture_widths(browser)) == 5
    assert min(picture_widths(browser)) > 900
    assert not browser.find_elements(By.TAG_NAME, "script")

    browse_mlflow(cli, browser, root, by_link=False)
    (root / "mlflow.db").unlink()
    shutil.rmtree(root / "mlartifacts")
    browse_mlflow(cli, browser, root, by_link=True)
    assert_whole(root / NAME, 2)
