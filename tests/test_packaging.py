"""A wheel carries the pages and the assets, and serves them from outside the checkout."""

import os
import subprocess
import sys
import zipfile

from cpviz.core.storage import APP_ROOT

_OPEN_DATA_PAGE = """
from streamlit.testing.v1 import AppTest
from cpviz.core.choices import Task
from cpviz.core.storage import APP_ROOT
from cpviz.evaluation.selection import default_calibration
from cpviz.render.viewer.bundle import script

page = AppTest.from_file(str(APP_ROOT / "app.py"), default_timeout=60).switch_page("pages/data.py")
assert not page.run().exception and script("report.js")
print(APP_ROOT, default_calibration(Task.DETECTION).origin.frames)
"""


def test_the_wheel_works_away_from_the_checkout(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=APP_ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    bundled = site / "cpviz" / "bundled"
    for part in (
        "app.py",
        ".streamlit/config.toml",
        *(f"pages/{each.name}" for each in APP_ROOT.glob("pages/*.py")),
    ):
        assert (bundled / part).is_file()
    printed = subprocess.check_output(
        [sys.executable, "-c", _OPEN_DATA_PAGE],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        text=True,
    )
    assert printed.strip() == f"{bundled} 101"
