"""From what the user names as POLICY to that policy."""

import os
from collections.abc import Mapping, Sequence

from libero_rig.errors import InputError, require_name
from libero_rig.policies import local
from libero_rig.policies.base import Policy, Respecified
from libero_rig.policies.baseline import BaselinePolicy
from libero_rig.policies.served.profile import MODELS

BUILT_IN = ("baseline", "scripted", "witness")


def resolve_policy(
    policy: str | object,
    *,
    name: str | None = None,
    servers: Sequence[str] = (),
    arguments: Mapping[str, str] | None = None,
    wait_s: float = 0.0,
) -> Policy:
    """Return the policy that a name, a `.toml`, `file.py:name`, `module:name` or an object gives.

    Each of `servers` is `[SUITE=]URL`; `wait_s` is how long they may take to come up.
    """
    arguments = dict(arguments or {})
    if isinstance(policy, os.PathLike):
        policy = os.fspath(policy)
    if isinstance(policy, str) and (policy in MODELS or policy.lower().endswith(".toml")):
        # Imported here, so that a policy with no server loads no network library.
        from libero_rig.policies.served.policy import from_profile

        return from_profile(policy, name, servers, arguments, wait_s)
    if isinstance(policy, str) and ":" not in policy and not policy.endswith(".py"):
        try:
            require_name("policy", policy, (*BUILT_IN, *MODELS))
        except InputError as error:
            own = "For your own checkpoint, give file.py:name of the code that runs it."
            raise InputError(f"{error} {own}") from None
    if servers:
        raise InputError(
            "This policy runs here, with no server. Leave out `server`, or name the "
            "policy `launcher` to reach one that the launcher serves."
        )
    if isinstance(policy, Policy):
        return Respecified(policy, {"name": name}) if name else policy
    if not isinstance(policy, str):
        return local.from_object(policy, name, arguments)
    if ":" in policy:
        return local.from_reference(policy, name, arguments)
    if policy.endswith(".py"):
        raise InputError(f"Name the function or class too, as in {policy}:act.")
    if policy == "baseline":
        return resolve_policy(BaselinePolicy.from_arguments(arguments), name=name)
    if arguments:
        raise InputError(f"{policy} takes no arguments. Leave out `arguments`.")
    from libero_rig.policies.scripted import ScriptedPolicy

    return resolve_policy(ScriptedPolicy(witness=policy == "witness"), name=name)
