"""`libero-rig report`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from libero_rig._support.progress import status
from libero_rig._support.threshold import SHARE
from libero_rig.cli import options
from libero_rig.cli.output import show, tell, write_all

file_option = partial(Option, rich_help_panel="Files to write")
method_option = partial(Option, rich_help_panel="The statistics")
table_option = partial(Option, rich_help_panel="Reading your own CSV file")


def report(
    sources: Annotated[
        list[str],
        Argument(
            metavar="[NAME=]SOURCE...",
            help="A run folder, a CSV file of episodes, or the JSON results of lerobot or "
            "vla-eval. NAME renames its policy.",
        ),
    ],
    html: Annotated[
        Path | None, file_option(metavar="FILE", help="One page that works offline.")
    ] = None,
    json: Annotated[Path | None, file_option(metavar="FILE", help="Every number.")] = None,
    tables: Annotated[
        Path | None, file_option(metavar="DIR", help="The tables, as CSV, Markdown and LaTeX.")
    ] = None,
    figures: Annotated[Path | None, file_option(metavar="DIR", help="The figures.")] = None,
    figure_format: Annotated[
        str, file_option(metavar="svg|pdf", help="The figures' format.")
    ] = "svg",
    share: options.Share = SHARE,
    level: Annotated[
        int | None,
        method_option(metavar="N", help="Rank and test only at this severity, from 1 to 5."),
    ] = None,
    interval: Annotated[
        str,
        method_option(
            metavar="wilson|percentile",
            help="The kind of 95% interval. The benchmark's paper uses percentile.",
        ),
    ] = "wilson",
    blocks: Annotated[
        str,
        method_option(
            metavar="task|policy-suite",
            help="What the permutation tests shuffle within. The paper uses policy-suite.",
        ),
    ] = "task",
    seed: Annotated[int, method_option(metavar="N", help="Seeds the resampling and shuffles.")] = 0,
    columns: Annotated[
        list[str] | None,
        table_option(
            "--column",
            metavar="OURS=YOURS",
            help="Its name for a column, as in policy=model. Repeatable.",
        ),
    ] = None,
    fill: Annotated[
        list[str] | None,
        table_option(
            metavar="COLUMN=VALUE", help="A column that it lacks, as in axis=nominal. Repeatable."
        ),
    ] = None,
    ladders: Annotated[
        Path | None,
        table_option(metavar="FILE", help="A TOML file with the size that it used for each level."),
    ] = None,
    max_replays: Annotated[int | None, options.max_replays_option(48)] = None,
) -> None:
    """Say which faults break a policy, and why it fails.

    Given several policies, it also compares them.

    Examples:
        libero-rig report runs/first --html first.html
        libero-rig report before=runs/old after=runs/new
    """
    from libero_rig.analysis import Method
    from libero_rig.outcomes.names import split_name
    from libero_rig.report import Report

    files: list[tuple[Path, bytes]] = []
    with status("Writing the report"):
        found = Report.of(
            *sources,
            columns=options.assignments("--column", columns),
            fill=options.assignments("--fill", fill),
            ladders=ladders,
            level=level,
            max_replays=max_replays,
            method=Method(interval, blocks, seed),
            share=share,
        )
        if html:
            files.append((html, found.html().encode()))
        if json:
            files.append((json, found.json().encode()))
        if tables:
            files += [(tables / name, content) for name, content in found.tables().items()]
        drawn = found.figures(figure_format) if figures else {}
        if figures:
            files += [(figures / name, content) for name, content in drawn.items()]
    write_all(files, [*(split_name(source)[1] for source in sources), *filter(None, [ladders])])
    show(found)
    if written := [str(path) for path in (html, json, tables, drawn and figures) if path]:
        tell(f"Wrote {', '.join(written)}.")
    if figures and not drawn:
        tell("No fault has run, so there is no figure to write.")
