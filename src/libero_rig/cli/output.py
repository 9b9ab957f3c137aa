"""How commands print results and write files. Importing this loads nothing heavy."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from libero_rig.errors import InputError


def show(*renderables: Any) -> None:
    """Print results on stdout. Text is never read as markup."""
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    for renderable in renderables:
        console.print(renderable, soft_wrap=isinstance(renderable, str))


def tell(message: str) -> None:
    """Say what was done, on stderr: the file that was written may be stdout."""
    print(message, file=sys.stderr)


def require_writable(path: Path, inputs: Sequence[Path] = ()) -> None:
    """Refuse a name that would cost the user data."""
    from libero_rig.run.folder import belongs_to_a_run

    if path.is_dir():
        raise InputError(f"Can't write {path}, which is a folder. Name a file.")
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise InputError(f"Writing {path} would overwrite an input. Choose another name.")
    if belongs_to_a_run(path):
        raise InputError(f"Writing {path} would overwrite a part of a run. Choose another name.")


@contextmanager
def writing(path: Path, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """A draft that becomes `path`, in a folder made if need be, when the block ends well."""
    from libero_rig.files import replacing

    require_writable(path, inputs)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        yield draft
