"""A finished report, in each of its forms."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from rich.console import Console, RenderableType

from libero_rig._support.plain import readable_json
from libero_rig._support.progress import status
from libero_rig._support.threshold import SHARE
from libero_rig.analysis import Findings, Method, analyze
from libero_rig.analysis.forecast import NextRun
from libero_rig.analysis.interaction import RigResult, rig_results
from libero_rig.analysis.samples import DEFAULT
from libero_rig.analysis.verdicts import require_share
from libero_rig.errors import require_index, require_name, require_type
from libero_rig.outcomes import Outcomes
from libero_rig.outcomes.sources import AnySource, read_outcomes
from libero_rig.report import figures, headline, page, tables, terminal
from libero_rig.report.advice import Advice
from libero_rig.report.audits import Audits, shipped_audits
from libero_rig.report.cautions import cautions
from libero_rig.report.failures import FailureReport
from libero_rig.report.view import View, views_of
from libero_rig.suites import LEVELS

JSON_FORMAT = 1


@dataclass(frozen=True, eq=False)
class Report:
    """What some policies tolerate and what breaks them, as a page, JSON, tables and figures.

    Make one with `Report.of`. `findings` holds every number, and `print` shows a summary.

    Example:
        report = libero_rig.Report.of(libero_rig.evaluate(policy, suite="libero_goal", starts=8))
        pathlib.Path("report.html").write_text(report.html(), encoding="utf-8")
    """

    outcomes: Outcomes
    findings: Findings = field(repr=False)
    rigs: Sequence[RigResult] = field(default=(), repr=False)
    max_replays: int | None = None

    @classmethod
    def of(
        cls,
        *sources: AnySource | Mapping[str, AnySource],
        columns: Mapping[str, str] | None = None,
        fill: Mapping[str, str] | None = None,
        ladders: Path | str | None = None,
        level: int | None = None,
        method: Method = DEFAULT,
        share: float = SHARE,
        max_replays: int | None = None,
    ) -> Report:
        """Read episodes and analyse them, as `libero-rig report` does.

        Args:
            sources: Results of `evaluate`, run folders and CSV files. To name a source's policy,
                give the text "NAME=PATH", or a dict from names to sources.
            columns, fill, ladders: How to read a CSV file, as for `read_outcomes`.
            level: Rank and test at this severity level alone, and not over all that ran.
            method: The kind of interval, the tests' blocks and their seed.
            share: The share of its nominal success that a policy must keep to hold at a size.
            max_replays: The most episodes to simulate again, of those stored without a cause.
        """
        require_type(Method, "a Method", method=method)
        require_share(share)
        if level is not None:
            require_index("level", level, LEVELS)
        outcomes = read_outcomes(*sources, columns=columns, fill=fill, ladders=ladders)
        with status("Analysing episodes"):
            findings = analyze(outcomes, level=level, method=method, share=share)
            return cls(outcomes, findings, rig_results(outcomes, method), max_replays)

    @cached_property
    def views(self) -> list[View]:
        """The verdicts arranged for showing: each policy's on each rig, suite or benchmark."""
        return views_of(self.outcomes, self.findings.judged)

    @cached_property
    def audits(self) -> Audits:
        """What the shipped audits say of the conditions that ran."""
        return shipped_audits(self.outcomes)

    @cached_property
    def why(self) -> FailureReport:
        """The causes of the failures, and by how much they missed."""
        return FailureReport(self.views, self.max_replays)

    def __rich__(self) -> RenderableType:
        return terminal.summary(self)

    def __str__(self) -> str:
        console = Console(file=(text := io.StringIO()), color_system=None, force_jupyter=False)
        console.print(self)
        return text.getvalue().rstrip("\n")

    def html(self) -> str:
        """Return the whole report as one page that works offline."""
        return page.page(self)

    def json(self) -> str:
        """Return every number as JSON. An estimate that doesn't exist is null."""
        document = {
            "format": JSON_FORMAT,
            "version": version("libero-rig"),
            "answers": [_answer(view) for view in self.views],
            **{name: value for name, value in vars(self.findings).items() if name != "judged"},
            "rigs": self.rigs,
            "failures": self.why.data(),
            "cautions": cautions(self.outcomes, self.views, self.findings.pooled_left_out),
            "audits": {
                "solvability": self.audits.solvability,
                "visibility": self.audits.visibility,
            },
            "privileged": self.outcomes.privileged,
            "ladders": self.outcomes.ladders.table,
            "budget_s": self.outcomes.budget_s,
            "sources": self.outcomes.sources,
        }
        return readable_json(document).decode()

    def tables(self) -> dict[str, bytes]:
        """Return each table as CSV, Markdown and LaTeX, by file name."""
        return tables.table_files(self)

    def figures(self, suffix: str = "svg") -> dict[str, bytes]:
        """Return each figure as SVG or PDF, by file name."""
        require_name("figure format", suffix, figures.FIGURE_FORMATS)
        return {
            f"{name}.{suffix}": figures.to_pdf(svg) if suffix == "pdf" else svg.encode()
            for name, svg in page.svg_figures(self)
        }


def _answer(view: View) -> dict[str, object]:
    advice, about = Advice(view), view.verdicts.evidence

    def described(run: NextRun | None) -> dict[str, object] | None:
        return vars(run) | {"command": advice.command(run)} if run else None

    return {
        "policy": view.policy,
        "suite": about.suite,
        "rig": about.rig,
        "headline": headline.headline(view),
        "nominal": view.verdicts.nominal,
        "wiring": advice.wiring() if view.is_miswired else [],
        "next_run": described(view.forecast.overall),
        "next_runs": {key: described(run) for key, run in view.forecast.by_size.items()},
    }
