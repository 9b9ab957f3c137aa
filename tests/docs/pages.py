"""The manual's pages, and the commands in them."""

import re
import shlex
from pathlib import Path
from string import Template

import typer

from libero_rig.cli.app import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = typer.main.get_command(app).commands
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def blocks(page):
    """Each code block's language and text."""
    return FENCED.findall(page.read_text("utf-8"))


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def commands(block, variables):
    """Each command's words, as a shell would expand them when its turn comes."""
    for line in re.findall(r'(?:[^\n"\\]|\\\n|"[^"]*")+', block):
        if assigned := re.fullmatch(r'(\w+)="(.*)"', line, re.S):
            variables[assigned[1]] = assigned[2]
            continue
        expanded = Template(line.replace("$(", "$$(")).substitute(variables)
        words = shlex.split(expanded.replace("\\\n", ""), comments=True)
        if words:
            yield [str(p) for w in words for p in (sorted(Path().glob(w)) if "*" in w else [w])]


def harness_commands():
    page = ROOT / "docs/guides/scripts.md"
    return [words for _, text in blocks(page) for words in commands(text, {})]


def documented(program):
    """The words with which the manual starts another harness."""
    (words,) = (words for words in harness_commands() if words[0] == program)
    return words
