"""The Typer application that the commands join."""

import typer

app = typer.Typer(
    help="Find out which hardware and setup faults a robot policy survives.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _root() -> None:
    pass
