"""The report in headless Chromium: on a desktop, on a phone and in print."""

import html
import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest

from tests.questions.worlds import probit_table, quick

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on the PATH")

POLICY = "=<script>document.title='ran'</script>$\\nope{$"
GROUP = "_<img src=x> $\\nope{$ 群"
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)
# Frames give the page any width, where a headless window has a least one.
PROBE = """<body><iframe width="1280" height="800" srcdoc="PAGE"></iframe>
<iframe width="360" height="740" srcdoc="PAGE"></iframe><pre id="found"></pre><script>
const framed = [...document.querySelectorAll("iframe")];
onload = () => found.textContent = JSON.stringify(framed.map(f => {
  const page = f.contentDocument;
  const bottom = s => page.querySelector(s).getBoundingClientRect().bottom;
  return {
    overflow: page.documentElement.scrollWidth - f.width,
    verdict: bottom(".verdict"), chart: bottom("header img"), title: page.title,
    images: [...page.images].map(image => [image.naturalWidth, image.alt]),
    scripts: page.scripts.length, text: page.body.innerText,
    links: [...page.querySelectorAll("nav a")].every(a => page.querySelector(a.hash)),
  };
}));
</script>"""


def browse(page, folder, *options):
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    profile = f"--user-data-dir={folder / 'profile'}"
    command = [CHROMIUM, *FLAGS, *as_root, profile, *options, page.as_uri()]
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", check=True, timeout=120
    ).stdout


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    table = probit_table(600).replace({"group": {"a": GROUP}, "judge": {"J00": "<b>J</b>"}})
    options = {"decider": "judge", "groups": "group", "gain": 1, "loss": 2}
    found = quick(table, scores={POLICY: "score"}, methods=["kernel", "worst-case"], **options)
    return found.write(tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def screens(written, tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("probe"), (written / "report.html").read_text("utf-8")
    probe = folder / "probe.html"
    probe.write_text('<meta charset="utf-8">' + PROBE.replace("PAGE", html.escape(source)), "utf-8")
    dumped = browse(probe, folder, "--dump-dom")
    return json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', dumped, re.S)[1]))


def test_the_verdict_and_the_chart_are_on_the_first_screen(screens):
    desktop, phone = screens
    assert max(desktop["verdict"], desktop["chart"]) <= 800
    assert desktop["overflow"] <= 0
    assert phone["overflow"] <= 0
    assert desktop["links"]


def test_every_chart_loads_with_a_description_and_nothing_is_fetched(screens, written):
    assert len(screens[0]["images"]) == 10
    assert all(width > 0 and description for width, description in screens[0]["images"])
    addresses = re.findall(
        r'<\w+ [^>]*?(?:src|href)="(.{1,5})', (written / "report.html").read_text("utf-8")
    )
    assert set(addresses) == {"data:", "#sect"}


def test_a_users_text_stays_text(screens, written):
    desktop = screens[0]
    assert (desktop["title"], desktop["scripts"]) == ("Policy evaluation", 0)
    assert all(text in desktop["text"] for text in (POLICY, GROUP, "<b>J</b>"))
    policies = pd.read_csv(written / "answers.csv")["policy"].dropna()
    assert set(policies) == {"'" + POLICY, "(deciders)"}


def test_it_prints_with_every_chart(screens, written, tmp_path):
    browse(written / "report.html", tmp_path, f"--print-to-pdf={tmp_path / 'report.pdf'}")
    printed = (tmp_path / "report.pdf").read_bytes()
    assert 4 <= len(re.findall(rb"/Type /Page\b", printed)) <= 15
    assert printed.count(b"/Subtype /Image") >= len(screens[0]["images"])
