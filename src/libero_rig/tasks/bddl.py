"""Tasks from users' BDDL files.

Each file is a suite of one task, whose name ends in a digest of the file's text. So an edited file
is another task, and any copy of the text that fits a name is that task's own.
"""

import contextlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from libero_rig._support.cache import find_in_cache, writable_folder
from libero_rig._support.files import MAX_TEXT_LENGTH, naming, read_small_text, write_whole
from libero_rig._support.text import digest_of, one_line
from libero_rig.errors import InputError, require_name
from libero_rig.suites import FILE_SUITE, KNOWN_SUITES, TaskId, file_suite_name, is_file_suite
from libero_rig.tasks.catalog import task_record
from libero_rig.tasks.sources import ensure_more_sources, ensure_sources

MAX_DEPTH = 20
FOLDER = "bddl-1"
FLOOR_PROBLEM = "libero_floor_manipulation"
PROBLEMS = (
    "libero_tabletop_manipulation",
    "libero_kitchen_tabletop_manipulation",
    "libero_living_room_tabletop_manipulation",
    "libero_study_tabletop_manipulation",
    "libero_coffee_table_manipulation",
    FLOOR_PROBLEM,
)

# The text of each file that this process has met, by its suite's name.
_texts: dict[str, str] = {}


def load_bddl(path: Path | str) -> TaskId:
    """Return the task that a BDDL file defines, having checked it and assembled its scene."""
    from libero_rig.tasks.scene import prepare_scenes

    path = Path(path).expanduser()
    with naming(path):
        text = _read(path)
        sections = _sections(text)
        problem = require_name("problem", " ".join(sections["problem"]), PROBLEMS)
        suite = file_suite_name(path.stem, problem != FLOOR_PROBLEM, digest_of(text))
        keep_texts({suite: text})
        prepare_scenes([(suite, 0)])
    return suite, 0


def file_suites(paths: Iterable[Path | str]) -> list[str]:
    """Return the suite of each BDDL file, as `load_bddl` names it."""
    return [load_bddl(path)[0] for path in paths]


def libero_task_of(path: Path | str) -> TaskId | None:
    """Return which of LIBERO's own tasks a BDDL file is, or None if its name or text is another."""
    path = Path(path).expanduser()
    for suite in KNOWN_SUITES.values():
        for task in suite.tasks:
            if task_record(suite.name, task).name == path.stem:
                with naming(path):
                    if _read(path) == _read(task_file(suite.name, task)):
                        return suite.name, task
    return None


def task_file(suite: str, task: int) -> Path:
    """Return the path of any task's BDDL file in the cache."""
    if is_file_suite(suite):
        return _store(suite, text_of(suite))
    root = ensure_sources() if KNOWN_SUITES[suite].in_benchmark else ensure_more_sources()
    return root / "libero/libero/bddl_files" / suite / f"{task_record(suite, task).name}.bddl"


def text_of(suite: str) -> str:
    """Return the text of a file's suite, which this process or the machine's cache must hold."""
    if suite not in _texts:
        for path in find_in_cache(FOLDER, f"{suite}.bddl"):
            with contextlib.suppress(OSError, ValueError):
                _texts[suite] = _checked(suite, path.read_text("utf-8"))
                break
        else:
            raise InputError(f"This machine lacks the file of {suite}. Give that file as `bddl`.")
    return _texts[suite]


def can_be_played(suite: str) -> bool:
    """Return whether this is one of LIBERO's suites, or a file's whose text this machine has."""
    try:
        return not is_file_suite(suite) or bool(text_of(suite))
    except InputError:
        return False


def known_texts() -> dict[str, str]:
    """Return the texts that this process has met, which `keep_texts` takes on another machine."""
    return dict(_texts)


def keep_texts(texts: Mapping[str, str]) -> None:
    """Make each suite's text known to this machine's processes. One that doesn't fit is refused."""
    for suite, text in texts.items():
        if _texts.get(suite) != text:
            _store(suite, _checked(suite, text))
            _texts[suite] = text


def instruction_in(text: str) -> str:
    """Return a file's instruction as LIBERO reads it: in lower case, with single spaces."""
    return " ".join(_sections(text)[":language"])


def regions_in(path: Path) -> list[Any]:
    """Return a file's regions, each as the nested lists of its words."""
    return _sections(_read(path)).get(":regions", [])


def _checked(suite: str, text: str) -> str:
    named = FILE_SUITE.fullmatch(suite)
    if not named or named["digest"] != digest_of(text) or len(text) > 3 * MAX_TEXT_LENGTH:
        raise InputError(f"Its BDDL text is not that of {suite}. Run the original file again.")
    return text


def _store(suite: str, text: str) -> Path:
    content, name = text.encode(), f"{suite}.bddl"
    for path in find_in_cache(FOLDER, name):
        if path.is_file() and path.read_bytes() == content:
            return path
    write_whole(path := writable_folder(FOLDER) / name, content)
    return path


def _read(path: Path) -> str:
    """Return a file's words as LIBERO sees them: without comments, layout or letter case."""
    try:
        text = read_small_text(path)
    except ValueError as error:
        cause = one_line(error, 200)
        raise InputError(f"Can't read it: {cause}. Name a BDDL file in UTF-8.") from None
    words = " ".join(_words(re.sub(";.*", "", text).lower()))
    return words.replace("( ", "(").replace(" )", ")")


def _words(text: str) -> list[str]:
    return re.findall(r"[()]|[^\s()]+", text)


def _sections(text: str) -> dict[str, list[Any]]:
    """Return what follows the first word of each list inside `define`."""
    lists: list[list[Any]] = [[]]
    for word in _words(text):
        if word == "(":
            lists.append([])
        elif word != ")":
            lists[-1].append(word)
        elif len(lists) > 1:
            closed = lists.pop()
            lists[-1].append(closed)
        else:
            raise InputError("It closes a parenthesis that was never opened. Remove that one.")
        if len(lists) > MAX_DEPTH:
            break
    if len(lists) > 1:
        raise InputError("It opens a parenthesis that is never closed. Close it.")
    match lists[0]:
        case [["define", *parts]] if all(p and isinstance(p, list) for p in parts):
            sections = {str(part[0]): part[1:] for part in reversed(parts)}
        case _:
            raise InputError("It is not one (define (problem ...) ...). Name a BDDL file.")
    for name in ("problem", ":language", ":init", ":goal"):
        if not sections.get(name):
            raise InputError(f"It has no ({name} ...). Add one, as in LIBERO's own files.")
        if name in ("problem", ":language") and any(isinstance(w, list) for w in sections[name]):
            raise InputError(f"Its ({name} ...) holds parentheses. Give plain words.")
    return sections
