"""Checks the names in a user's BDDL file, where LIBERO would crash or pass over one in silence."""

from collections import Counter
from pathlib import Path

from libero_rig.errors import InputError, require_name
from libero_rig.tasks.goals import ARITY, checked_predicate
from libero_rig.tasks.stock import import_libero

# The predicates that an `:init` may state.
INITIAL = [verb for verb in ARITY if verb != "up"]


def check_problem(file: Path) -> None:
    """Raise `InputError` for a type, a name or an initial state that LIBERO lacks."""
    envs = import_libero().envs
    problem = envs.bddl_utils.robosuite_parse_problem(str(file))
    (surface,) = envs.regions.REGION_SAMPLERS[problem["problem_name"]]
    types = sorted(envs.objects.OBJECTS_DICT.keys() - {"target_zone"})
    names: Counter[str] = Counter()
    for section, known in (("fixtures", [surface, *types]), ("objects", types)):
        for kind, instances in problem[section].items():
            require_name(f"type of {section}", kind, known)
            names.update(instances)
    for name, count in names.items():
        if count > 1:
            raise InputError(f"It names {name!r:.80} twice. Give each thing its own name.")
    # LIBERO's own files declare regions of things that they lack, and never use those.
    regions = [name for name, region in problem["regions"].items() if region["target"] in names]
    for words in problem["initial_state"]:
        checked_predicate(words, ":init", INITIAL, [*names, *regions])
