"""Fills the templates: the self-contained page, and the figures as files of their own."""

import base64
import hashlib
import math
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from libero_rig._support.text import printable
from libero_rig.analysis import phrases, sizes, tolerance
from libero_rig.faults import load_ladders
from libero_rig.outcomes import Outcomes
from libero_rig.report import figures, headline, sentences, tables, words
from libero_rig.report.advice import Advice
from libero_rig.report.cautions import cautions
from libero_rig.report.episodes import episode_data
from libero_rig.report.view import (
    WORST_SHOWN,
    Grid,
    View,
    axes_by_harm,
    file_stems,
    grid_of,
    grids,
    pooled,
)
from libero_rig.suites import LEVELS

if TYPE_CHECKING:
    from libero_rig.report.document import Report

TEMPLATES = Path(__file__).with_name("templates")
PICTURES = Path(__file__).parents[1] / "data" / "pictures"
SCRIPTS = ("address.js", "tasks.js", "saving.js")


def page(report: "Report") -> str:
    """Return the report as one HTML page, with its script, pictures and episodes inside it."""
    views = report.views
    report.why.work_ahead()
    script = "".join((TEMPLATES / name).read_text(encoding="utf-8") for name in SCRIPTS)
    advice = {view: Advice(view) for view in views}
    stated = [axis for view in views if view.rig for axis in view.sizes[0].condition.rig_faults]
    axes = [a for a in dict.fromkeys(axes_by_harm(views) + stated) if a in report.outcomes.faults]
    papers = tables.paper_tables(report)
    return render(
        "page.html",
        report.outcomes,
        report=report,
        findings=report.findings,
        views=views,
        audits=report.audits,
        advice=advice,
        axes=axes,
        pictures={axis: _picture(axis) for axis in axes},
        papers={view: tables.profile_name(view, stem) for view, stem in file_stems(views)},
        data={
            "views": {v.key: episode_data(v, advice[v], report.audits) for v in views},
            "papers": {n: {"tex": t.latex(), "md": t.markdown()} for n, t in papers.items()},
        },
        script=script,
        script_digest=_base64(hashlib.sha256(script.encode()).digest()),
        version=version("libero-rig"),
    )


def svg_figures(report: "Report") -> Iterator[tuple[str, str]]:
    """Yield each figure's name and its SVG."""
    outcomes, findings = report.outcomes, report.findings

    def drawn(
        stem: str, view: View | None, curves: list[figures.Curve], grid: Grid
    ) -> Iterator[tuple[str, str]]:
        values = {"name": view.name if view else "All policies", "view": view}
        yield "curves" + stem, render("curves.svg", outcomes, curves=curves, **values)
        yield "heatmap" + stem, render("heatmap.svg", outcomes, grid=grid, **values)

    if len(outcomes.policies) > 1 and (pool := figures.pool_curves(findings, report.views)):
        yield from drawn("-0-all", None, pool, grid_of(findings.by_axis, (c.axis for c in pool)))
    for view, stem in file_stems(report.views):
        if view.rig:
            yield "rig" + stem, render("rig.svg", outcomes, alone=view)
        elif view.sizes:
            yield from drawn(stem, view, figures.curves(view), grids(findings, view)["all"])


def render(template: str, outcomes: Outcomes, **values: object) -> str:
    """Fill a template about these outcomes. All text that is put into it is escaped."""
    shared = {"outcomes": outcomes, "ladders": outcomes.ladders, "kinds": outcomes.faults}
    return _templates().get_template(template).render(shared | values)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Folding constants takes longer than it saves, for templates that are filled once.
        optimized=False,
    )
    modules = (figures, headline, math, phrases, sentences, sizes, tolerance, words)
    functions = (axes_by_harm, cautions, grids, pooled, printable)
    templates.globals |= {named.__name__.rpartition(".")[2]: named for named in modules + functions}
    templates.globals |= {"LEVELS": LEVELS, "WORST_SHOWN": WORST_SHOWN, "built_in": load_ladders()}
    return templates


def _picture(axis: str) -> str | None:
    path = PICTURES / f"{axis}.jpg"
    return _base64(path.read_bytes()) if path.exists() else None


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
