"""What the manual's prose names exists, and every option is named in it."""

import os
import re
import subprocess
import sys

import pytest

from tests.docs.pages import COMMANDS, PAGES, ROOT, prose

MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def options_of(name):
    names = (n for option in COMMANDS[name].params for n in (*option.opts, *option.secondary_opts))
    return {"--help"} | {name for name in names if name.startswith("--")}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        path = page.parent / target if target else page
        assert path.exists() and (not anchor or anchor in anchors(path)), (target, anchor)


@each_page
def test_commands_and_files_in_prose_exist(page):
    for span in re.findall(r"`([^`]+)`", prose(page)):
        words = span.removeprefix("libero-rig ").split()
        if span.startswith("libero-rig ") or words[0] in COMMANDS:
            assert {word for word in words if word.startswith("--")} <= options_of(words[0]), span
        for path in re.findall(r"\b(?:tests|tools|examples)/[\w/.]+", span):
            assert (ROOT / path).exists(), span


def test_the_architecture_names_files_and_code_that_exist():
    package = ROOT / "src" / "libero_rig"
    source = "".join(path.read_text("utf-8") for path in package.rglob("*.py"))
    tour = prose(ROOT / "docs" / "architecture.md").partition("## The packages")[0]
    for span in re.findall(r"`([\w/.]+)`", tour):
        if re.fullmatch(r"[a-z_/]+\.(py|html|js)", span):
            assert any(package.rglob(span)), span
        elif span not in ("src/libero_rig", "tests", "tools"):
            assert all(re.search(rf"(def|class) {name}\b", source) for name in span.split("."))


def test_the_readme_leads_to_every_page():
    assert all(f"({page.relative_to(ROOT)})" in prose(PAGES[0]) for page in PAGES[1:])


def test_every_command_and_option_is_in_the_manual():
    """A switch is named by its second spelling, and an earlier spelling not at all."""
    reference = prose(ROOT / "docs/reference/commands.md")
    spellings = ((p.secondary_opts or p.opts)[0] for c in COMMANDS.values() for p in c.params)
    wanted = [f"libero-rig {name}" for name in COMMANDS]
    wanted += [spelling for spelling in spellings if spelling.startswith("--")]
    assert not {text for text in wanted if not re.search(f"`{text}[` ]", reference)}


@pytest.mark.integration
def test_every_benchmark_is_in_the_manual_and_imports():
    named = set(re.findall(r"python -m (benchmarks\.\w+)", MANUAL)) | {"benchmarks.speed"}
    mains = [p for p in (ROOT / "benchmarks").glob("*.py") if '"__main__"' in p.read_text("utf-8")]
    assert named == {f"benchmarks.{path.stem}" for path in mains} - {"benchmarks.stand_in"}
    code = "; ".join(f"import {module}" for module in sorted(named))
    environment = os.environ | {"MUJOCO_GL": "disable"}
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, check=True)
