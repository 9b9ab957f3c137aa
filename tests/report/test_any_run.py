"""Whatever part of a study exists, every form of the report can be made from it."""

import io
import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rich.console import Console

from benchmarks.synthetic import write_table
from libero_rig.analysis import Method
from libero_rig.report import Report

CONDITIONS = [
    ("nominal", 0),
    ("control_rate", 2),
    ("control_rate", 3),
    ("table_height", 3),
    ("actuation_latency", 1),
]
blocks = st.tuples(
    st.sampled_from("pq"),
    st.sampled_from(["libero_goal", "libero_spatial"]),
    st.sampled_from(CONDITIONS),
)
contents = st.tuples(st.sampled_from([1, 2, 7]), st.sampled_from([[0], [1], [1, 0], [0, "error"]]))


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    study=st.dictionaries(blocks, contents, min_size=1),
    level=st.sampled_from([None, 3]),
    method=st.sampled_from([Method(), Method("percentile", "policy-suite")]),
)
def test_any_part_of_a_study_can_be_reported(study, level, method, tmp_path):
    episodes = [
        (policy, suite, task, *condition, start, success)
        for (policy, suite, condition), (tasks, successes) in study.items()
        for task in range(tasks)
        for start, success in enumerate(successes)
    ]
    found = Report.of(write_table(episodes, tmp_path / "table.csv"), level=level, method=method)
    counts = json.loads(found.json())["counts"]
    assert sum(count["scored"] + count["errors"] for count in counts) == len(episodes)
    printed = io.StringIO()
    Console(file=printed).print(found)
    page = found.html().partition('<script type="application/json"')[0]
    texts = [
        page,
        printed.getvalue(),
        *map(bytes.decode, (found.tables() | found.figures()).values()),
    ]
    assert not any(word in text for text in texts for word in (" nan", "nan%", ">nan", ">None<"))
