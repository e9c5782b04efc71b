"""Pages in a real browser, and tables in LaTeX."""

import html
import json
import os
import re
import shutil
import subprocess
from urllib.parse import unquote

import pytest

# The width of A4 within Chromium's margins
PAPER = 718
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
FLAGS += " --disable-component-update --enable-logging=stderr --hide-scrollbars --dump-dom"
MEASURE = """<script>
onload = () => {
  const faults = [];
  for (const frame of document.querySelectorAll("iframe")) {
    const page = frame.contentDocument, fault = text => faults.push(`${frame.name}: ${text}`);
    const all = selector => [...page.querySelectorAll(selector)];
    if (!frame.name.includes("print")) all("details").forEach(each => each.open = true);
    for (const each of all("body *:not(svg *)")) {
      const box = each.getBoundingClientRect(), name = `${each.tagName} ${each.textContent.trim().slice(0, 40)}`;
      const around = (each.parentElement.closest(".card, .answer") ?? page.body).getBoundingClientRect();
      if (box.width && (box.right > around.right + 1 || box.left < around.left - 1)) fault(`${name} sticks out`);
      if (each.clientWidth && each.scrollWidth > each.clientWidth + 1) fault(`${name} is clipped`);
    }
    if (!all("td").every(each => each.checkVisibility())) fault("a table is hidden");
    if (!all("img").every(each => each.naturalWidth)) fault("a picture is broken");
    if (all(".answer strong")[0]?.getBoundingClientRect().bottom > 700) fault("the answer is out of view");
    if (!all("h1").length) fault("it did not load");
  }
  document.body.textContent = JSON.stringify(faults);
};
</script>"""


def _as_printed(page):
    return page.replace("@media screen and", "@media speech and").replace("@media print", "@media all")


def faults_in_a_browser(pages, scratch):
    """On a phone, on a desktop and in print."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    frames = []
    for number, path in enumerate(pages):
        page = path.read_text()
        for view, width, text in (("phone", 400, page), ("desktop", 1280, page), ("print", PAPER, _as_printed(page))):
            frames.append(f'<iframe name="{number} {view}" width="{width}" srcdoc="{html.escape(text)}"></iframe>')
    (harness := scratch / "harness.html").write_text(f'<meta charset="utf-8">{MEASURE}<body>{"".join(frames)}')
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *FLAGS.split(), *as_root, f"--user-data-dir={scratch / 'profile'}", harness.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
    faults = json.loads(html.unescape(re.search(r"<body>(.*)</body>", done.stdout, re.DOTALL)[1]))
    return faults + [line for line in done.stderr.splitlines() if ":CONSOLE" in line]


def links_of(path):
    return [html.unescape(link) for link in re.findall(r'(?:href|src)="(?!data:)([^"]*)"', path.read_text())]


def dead_links(path):
    anchors = {f"#{name}" for name in re.findall(r' id="([^"]*)"', path.read_text())}
    return [link for link in links_of(path) if link not in anchors and not (path.parent / unquote(link)).is_file()]


def faults_in_latex(report, scratch):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdfLaTeX")
    command = ["pdflatex", "-halt-on-error", "-draftmode", str(report / "tables" / "all.tex")]
    log = subprocess.run(command, cwd=scratch, check=True, capture_output=True).stdout.decode("latin-1")
    labels = re.findall(r"\\label\{(.*?)\}", (report / "tables" / "all.tex").read_text())
    return re.findall(r"Overfull.*|.*Float too large.*", log) + [name for name in labels if labels.count(name) > 1]
