"""Gathers run folders, tables and result files into one episode table, if they can be pooled."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from libero_rig._support.files import naming
from libero_rig._support.progress import status
from libero_rig.errors import InputError, require_type
from libero_rig.faults import Ladders, load_ladders
from libero_rig.outcomes.builder import TABLE, Note, Source, TableBuilder
from libero_rig.outcomes.layout import TableLayout
from libero_rig.outcomes.names import NamedRun, name_after_file, split_name, tell_apart
from libero_rig.outcomes.result_file import add_result_file, is_result_file
from libero_rig.outcomes.run_folder import add_run
from libero_rig.outcomes.spelling import policy_name
from libero_rig.outcomes.table import Outcomes
from libero_rig.outcomes.table_file import add_table
from libero_rig.outcomes.terms import SCOPES, PoolingCheck
from libero_rig.suites import is_file_suite

AnySource = Path | str | Outcomes
IN_MEMORY = "Outcomes"


def read_outcomes(
    *sources: AnySource | Mapping[str, AnySource],
    columns: Mapping[str, str] | None = None,
    fill: Mapping[str, str] | None = None,
    ladders: Path | str | None = None,
) -> Outcomes:
    """Read episodes into one table, and raise `InputError` for any that can't be pooled.

    Args:
        sources: Run folders, CSV files, the JSON results of lerobot and vla-eval, and results of
            `evaluate`. To name a source's policy, give the text "NAME=PATH", or a dict from names
            to sources. Policies are sorted by name, unless you name any: then they keep your order.
        columns: A CSV file's own names for our columns, as in `{"policy": "model"}`.
        fill: The values of columns that a file lacks, as in `{"axis": "nominal"}`.
        ladders: The file of severity levels, for a table that doesn't use the built-in ones.

    Example:
        libero_rig.read_outcomes("runs/first", "tuned=runs/second").to_dataframe()
    """
    require_type(Mapping, "a dict", columns=columns, fill=fill)
    layout = TableLayout(columns or {}, fill or {})
    given = [named for source in sources for named in _named(source)]
    match given:
        case [(None, Outcomes() as table)] if not (ladders or columns or fill):
            return table.with_scores()
    with status("Reading episodes"):
        runs = {
            index: NamedRun.open(path, name)
            for index, (name, path) in enumerate(given)
            if isinstance(path, Path) and path.is_dir()
        }
        results = [path for _, path in given if isinstance(path, Path) and is_result_file(path)]
        notes = tell_apart(list(runs.values()))
        reserved = [run.name for run in runs.values() if run.is_named_after_folder]
        assumed = load_ladders(ladders)
        holders: list[Outcomes | Ladders]
        holders = [*(table for _, table in given if isinstance(table, Outcomes)), assumed]
        faults = {axis: kind for holder in holders for axis, kind in holder.faults.items()}
        builder = TableBuilder(faults, PoolingCheck(assumed, reserved))
        builder.notes += notes
        builder.keeps_order = any(name is not None for name, _ in given)
        for index, (name, source) in enumerate(given):
            if isinstance(source, Outcomes):
                _add_outcomes(builder, source, name, f"source {index + 1}")
            elif run := runs.get(index):
                with naming(source):
                    add_run(builder, run.folder, run.name)
                if any(map(is_file_suite, builder.suites)):
                    run.folder.keep_task_files()
            elif source in results:
                if name is None and (name := layout.fill("policy")):
                    layout.used.add(("fill", "policy"))
                with naming(source):
                    policy = name_after_file(source, results) if name is None else name
                    add_result_file(builder, source, layout, policy)
            else:
                add_table(builder, source, layout, name)
        layout.require_used()
        return Outcomes.of(builder).with_scores()


def _named(source: object) -> list[tuple[str | None, Path | Outcomes]]:
    if isinstance(source, dict):
        return [(policy_name(n), one) for n, each in source.items() for _, one in _named(each)]
    if isinstance(source, Outcomes):
        return [(None, source)]
    if not isinstance(source, Path | str):
        raise InputError(
            f"Can't read episodes from a {type(source).__name__}. Give paths and results of "
            "evaluate one by one, or in a dict by name, or a data frame to Outcomes.from_columns."
        )
    name, path = split_name(source)
    if not path.exists():
        raise InputError(f"There is no {path}. Give a run folder or a file of episodes.")
    return [(name, path)]


def _add_outcomes(builder: TableBuilder, table: Outcomes, name: str | None, label: str) -> None:
    if name is not None and len(table.policies) > 1:
        raise InputError(f"Can't call several policies {name!r}. Leave the name out.")
    builder.pooling.know(table.ladders)
    for own in table.policies:
        policy = own if name is None else name
        try:
            for suite in table.suites_of(own):
                about = {"policy": own, "suite": suite}
                stated = {
                    term: values.get(tuple(about[part] for part in SCOPES[term]))
                    for term, values in table.terms.items()
                }
                builder.pooling.declare(label, policy, suite, stated)
            builder.add((policy, *entry[1:]) for entry in table.entries(own))
        except InputError as error:
            advice = str(error).replace("NAME=SOURCE", '{"name": source}')
            raise InputError(f"{label.capitalize()}: {advice}") from None
        builder.planned.add(policy)
        builder.whole_rows.setdefault(policy, []).extend(table.whole_rows.get(own, ()))
    builder.notes += [Note((name,) if name else n.policies, n.text) for n in table.notes]
    sources = [replace(s, policy=name or s.policy) for s in table.sources]
    # Only a table of one source can tell which folder replays each of its failures.
    if len(sources) != 1:
        sources.append(Source(IN_MEMORY, TABLE, {}))
    builder.sources += sources[:-1]
    builder.credit(sources[-1])
