"""Make the README's picture of the doctor's page. It needs `chromium` on the PATH.

usage: python tools/doctor_picture.py
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
DOCTOR = ["doctor", "--device", "ascend910a", "--steps", "60", "--html", "page.html", "train_npu.py"]
BROWSER = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1000,670"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "examples/guide/train_npu.py", folder)
        subprocess.run([sys.executable, "-m", "minitensor", *DOCTOR], cwd=folder)  # it finds an error
        page = Path(folder, "page.html").resolve(strict=True)
        subprocess.run([*BROWSER, f"--screenshot={ROOT / 'docs/doctor.png'}", page.as_uri()], check=True)


if __name__ == "__main__":
    main()
