"""What the manual of release 0.1.0 names is still there. Add to these lists; never remove."""

import inspect
import pkgutil

import pytest
import typer

import libero_rig
from libero_rig.cli.app import app

NAMES = {
    "libero_rig": "make evaluate RigError",
    "libero_rig.analysis": """Outcomes.from_columns TaskRates.from_counts Rate UnsupportedError
        analyze axis_groups axis_spread balance compare condition_rates difference leaders
        level_trend long_suite_gap long_suite_wilcoxon observable_gap paired_p pooled_rates
        rank_axes rate ratio tolerances""",
    "libero_rig.faults": "Fault.apply",
    "libero_rig.integrations.vla_eval": "RigBenchmark",
    "libero_rig.manifest": "Selection",
    "libero_rig.policies.resolve": "resolve_policy",
    "libero_rig.render": "get_renderer",
    "libero_rig.report": "Report.of Report.html Report.json Report.tables Report.figures",
    "libero_rig.run.folder": "RunFolder.missing RunFolder.rows RunFolder.trace",
    "libero_rig.studies.audits": "shipped_solvability shipped_visibility",
    "libero_rig.studies.diagnostics": "Subject diagnose",
}
POLICY = "name server arg wait suite task starts renderer workers"
RUNNER = f"{POLICY} out in-flight ray timeout stop-after"
OPTIONS = {
    "audit": "csv again suite task axis level starts ladders workers",
    "check": f"{POLICY} axis level max-seconds ladders picture",
    "collect": """out suite task tries replay axis level chance ladders rig noise scatter
        image-size every seed workers""",
    "diagnose": f"{RUNNER} level max-seconds ladders",
    "export": "csv timings",
    "gate": "against holds share",
    "launcher": "out",
    "manifest": "out ladders",
    "merge": "out",
    "preflight": f"{RUNNER} published",
    "prepare": "suite task",
    "replay": "out suite task axis level start variant twin size renderer",
    "report": """html json tables figures figure-format level column fill ladders interval blocks
        seed""",
    "run": f"{RUNNER} axis level rig episodes hours shard max-seconds ladders",
    "tolerance": f"{RUNNER} axis share per-task max-seconds ladders",
    "train": "out steps cameras no-cameras seed device",
    "verify": "sample workers",
}
# Those before the star may be given by position.
PARAMETERS = {
    "make": """suite task axis level * rig cameras image_size absolute max_seconds renderer ladders
        render_mode""",
    "evaluate": """policy out * suite task axis level starts rig episodes hours name server
        arguments wait_s max_seconds ladders renderer shard workers in_flight ray timeout_s
        stop_after""",
}


@pytest.mark.parametrize("module", NAMES)
def test_a_released_name_imports(module):
    assert all(callable(pkgutil.resolve_name(f"{module}:{name}")) for name in NAMES[module].split())


@pytest.mark.parametrize("name", OPTIONS)
def test_a_command_takes_its_released_options(name):
    parameters = typer.main.get_command(app).commands[name].params
    taken = {spelling for p in parameters for spelling in (*p.opts, *p.secondary_opts)}
    assert {f"--{option}" for option in OPTIONS[name].split()} <= taken


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_function_takes_its_released_parameters(name):
    positional, keywords = (part.split() for part in PARAMETERS[name].split("*"))
    taken = list(inspect.signature(getattr(libero_rig, name)).parameters)
    assert taken[: len(positional)] == positional and set(keywords) <= set(taken)
