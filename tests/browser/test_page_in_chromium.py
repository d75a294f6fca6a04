"""The doctor's page as a real browser lays it out. It needs `chromium` on the PATH."""

import html
import json
import os
import re
import subprocess

import pytest

import minitensor as paddle
from minitensor import nn

HOSTILE = "<img src=x onerror=document.title=1>" + "x" * 200
MEASURE = """<iframe src="page.html" style="width: WIDTHpx; height: 800px"></iframe><pre id="out"></pre>
<script>onload = () => {
  const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
  const box = each => each.getBoundingClientRect();
  out.textContent = JSON.stringify({
    title: page.title,
    foreign: all("img, script, link").length,
    spare: page.documentElement.clientWidth - page.documentElement.scrollWidth,
    findings: all("article").sort((a, b) => box(a).top - box(b).top).map(each => each.innerText),
    charts: all("svg[role=img] polyline").map(each => box(each).width),
  });
}</script>"""


@pytest.mark.parametrize("width", [360, 1200])
def test_errors_come_first_with_their_source_and_names_stay_text(tmp_path, width):
    model = nn.Sequential((HOSTILE, nn.Linear(1, 1, nn.initializer.Constant(100.0))))
    optimizer, scaler = paddle.optimizer.SGD(0.0, model.parameters()), paddle.amp.GradScaler()
    with paddle.amp.diagnose() as report:
        for size in 1.0, 1.0, 1000.0:
            with paddle.amp.auto_cast():
                loss = model(paddle.full([1], size))  # <b>the source</b>
            scaler.minimize(optimizer, (scaled := scaler.scale(loss), scaled.backward())[0])
            optimizer.clear_grad()
    assert [finding.severity for finding in report.findings] == ["info", "error"]
    report.save_html(tmp_path / "page.html")
    (tmp_path / "frame.html").write_text(MEASURE.replace("WIDTH", str(width)))

    flags = "headless disable-gpu no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'user'}"]
    dom = subprocess.check_output([*command, (tmp_path / "frame.html").as_uri()], text=True, timeout=120)
    seen = json.loads(html.unescape(re.search('<pre id="out">(.*?)</pre>', dom)[1]))

    assert (seen["title"], seen["foreign"], seen["spare"]) == ("AMP doctor", 0, 0)
    assert [text.split(":")[0] for text in seen["findings"]] == ["error", "info"]
    assert HOSTILE in seen["findings"][0] and "size))  # <b>the source</b>" in seen["findings"][0]
    assert len(seen["charts"]) == 2 and min(seen["charts"]) > 0
