"""Draw the README's two pictures from the folder and the page that `make demo` wrote."""

import shutil
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
from PIL import Image
from playwright.sync_api import sync_playwright

IMAGES = Path(__file__).parents[1] / "docs" / "images"
REPLAY = "replay runs/demo --axis table_height --level 3 --task 1 --twin --out runs/failure.mp4"


def draw_failure():
    subprocess.run([sys.executable, "-m", "libero_rig", *REPLAY.split()], check=True)
    video = imageio_ffmpeg.read_frames("runs/failure.mp4")
    facts = next(video)
    # Every third frame, as WebP, takes a tenth of the space of a GIF.
    first, *rest = [Image.frombytes("RGB", facts["size"], frame) for frame in video][::3]
    shown_ms = round(3000 / facts["fps"])
    first.save(IMAGES / "failure.webp", append_images=rest, duration=shown_ms, quality=40)


def draw_report():
    html = Path("runs/demo.html").read_text("utf-8").replace(f"{Path.cwd()}/", "")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 904})
        page.set_content(html)
        page.screenshot(path=IMAGES / "report.png")


if __name__ == "__main__":
    draw_failure()
    draw_report()
