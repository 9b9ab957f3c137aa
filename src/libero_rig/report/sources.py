"""Gathers run folders and tables into one set of outcomes, if they can be pooled."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from libero_rig.analysis import Outcomes, State
from libero_rig.analysis.outcomes import Tally, policy_name
from libero_rig.errors import InputError
from libero_rig.faults import Ladders, load_ladders
from libero_rig.files import naming
from libero_rig.progress import status
from libero_rig.report.run_folder import add_run, provenance
from libero_rig.report.table_file import Layout, add_table
from libero_rig.report.terms import Terms
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Row
from libero_rig.run.rigs import PREFIX

RUN, TABLE = "run folder", "table"


@dataclass(frozen=True)
class Source:
    path: str
    kind: str
    provenance: dict[str, str]
    # These two are known of a run folder.
    policy: str | None = None
    flagged: int = 0


@dataclass(frozen=True, eq=False)
class Study:
    outcomes: Outcomes
    ladders: Ladders
    budget_s: dict[str, float]
    # The policies that were given the simulator's true state.
    privileged: list[str]
    sources: list[Source]
    # For each failure in `outcomes.states`, the index of its source.
    origins: np.ndarray
    # By policy, the nominal and rig episodes of run folders that hold a user's rig.
    rig_rows: dict[str, list[Row]]


@status("Reading episodes")
def read_sources(
    paths: Sequence[Path | str], layout: Layout | None = None, ladders: Path | str | None = None
) -> Study:
    tally, terms = Tally(), Terms(load_ladders(ladders))
    sources: list[Source] = []
    # How many sources had been read while each episode was not yet a failure.
    origins: dict[str, np.ndarray] = {}
    rig_rows: dict[str, list[Row]] = {}
    for path in map(Path, paths):
        sources.append(_add(path, layout or Layout(), tally, terms, rig_rows))
        for policy in tally.policies:
            not_yet = tally.states_of(policy) != State.FAILURE
            origins[policy] = origins.get(policy, np.int32(len(sources) - 1)) + not_yet
    outcomes = tally.outcomes()
    return Study(
        outcomes=outcomes,
        ladders=terms.ladders,
        budget_s={suite: float(value) for (suite,), value in terms.values("budget_s").items()},
        privileged=sorted(
            name for (name,), value in terms.values("privileged").items() if value == "1"
        ),
        sources=sources,
        origins=np.stack([origins[policy] for policy in outcomes.policies]),
        rig_rows=rig_rows,
    )


def _add(
    path: Path, layout: Layout, tally: Tally, terms: Terms, rig_rows: dict[str, list[Row]]
) -> Source:
    if not path.exists():
        raise InputError(f"There is no {path}. Give a run folder or a table of episodes.")
    if not path.is_dir():
        stated = add_table(path, layout, tally, terms)
        unstated = "It doesn't state its ladders or budget; those of this report are assumed."
        return Source(str(path), TABLE, {} if stated else {"Terms": unstated})
    folder = RunFolder(path)
    with naming(path):
        incidents = add_run(folder, tally, terms)
    if any(variant.startswith(PREFIX) for variant in folder.variants()):
        rows = rig_rows.setdefault(policy_name(folder.provenance.policy), [])
        rows += (row for row in folder.rows() if row.variant or not row.level)
    return Source(
        # The replay command must work from any folder.
        path=str(path.absolute()),
        kind=RUN,
        provenance=provenance(folder, incidents),
        policy=policy_name(folder.provenance.policy),
        flagged=incidents.flagged.total(),
    )
