"""Lays out `--help` under headings. Typer does that only with Rich, which is slow to import."""

from collections.abc import Iterable
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

# A command with no more options than this, `--help` included, lists them under one heading.
FEW_OPTIONS = 7
GENERAL = "Options"

# A heading, and a term with its explanation to list under it.
Entry = tuple[str, tuple[str, str]]


class Program(TyperGroup):
    """Lists each command under its `rich_help_panel`."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        commands: Iterable[Any] = self.commands.values()
        entries = [(c.rich_help_panel, (c.name, c.help.partition("\n")[0])) for c in commands]
        _write_help(ctx, formatter, ["COMMAND ..."], entries)


class Command(TyperCommand):
    """Lists each option under its `rich_help_panel`, and by its first spelling alone."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        rows = [(str(p.metavar), str(p.help)) for p in self.params if isinstance(p, TyperArgument)]
        _write_help(ctx, formatter, dict(rows), [("Arguments", row) for row in rows])


def _write_help(ctx: Any, formatter: Any, arguments: Iterable[str], entries: list[Entry]) -> None:
    """Write the command's docstring, with the entries and its options ahead of its examples."""
    text, heading, examples = ctx.command.help.partition("\nExample")
    formatter.write_usage(ctx.command_path, " ".join(["[OPTIONS]", *arguments]))
    formatter.write_paragraph()
    with formatter.indentation():
        formatter.write_text(text)
    entries = entries + _option_entries(ctx)
    width = max(len(term) for _, (term, _) in entries)
    for title in dict(entries):
        with formatter.section(title):
            rows = (row for own, row in entries if own == title)
            formatter.write_dl([(term.ljust(width), explanation) for term, explanation in rows])
    # Never wrapped, so that they can be pasted.
    formatter.write(heading + examples.replace("\n    ", "\n  "))


def _option_entries(ctx: Any) -> list[Entry]:
    options = [p for p in ctx.command.get_params(ctx) if not isinstance(p, TyperArgument)]
    entries = []
    for option in options:
        term, explanation = option.get_help_record(ctx)
        if option.metavar:
            # Any further spelling is an earlier release's.
            term = f"{option.opts[0]} {option.metavar}"
        heading = option.rich_help_panel if len(options) > FEW_OPTIONS else None
        entries.append((heading or GENERAL, (term, explanation)))
    return sorted(entries, key=lambda entry: entry[0] != GENERAL)
