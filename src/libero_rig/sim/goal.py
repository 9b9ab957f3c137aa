"""Whether a task's goal holds, by stock LIBERO's rules."""

import math
import operator
from functools import cache
from typing import Any

import numpy as np

from libero_rig.sim.rig import Rig
from libero_rig.tasks.description import Above, InRegion, JointWithin, OnObject, OnRegion, Predicate

MAX_OFF_CENTRE_M = 0.03
# How far under and over a region's top face an item still counts as on it.
ON_REGION_BAND_M = (-0.005, 0.1)
# How far under a region's floor an item still counts as inside.
IN_REGION_SLACK_M = 0.01


class GoalChecker:
    """Checks a task's predicates against the present state of one rig."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._model, self._data, self._engine = rig.model, rig.data, rig.buffers.engine
        self._description = rig.scene.description
        items, self._burners = self._description.items, self._description.burners
        self._positions = {name: rig.data.body(item.body).xpos for name, item in items.items()}
        self._site, self._joint = cache(rig.data.site), cache(rig.data.joint)
        self._geom_masks: dict[str, np.ndarray] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy must look at its own rig's arrays, and not at copies of these views.
        return GoalChecker, (self._rig,)

    def goal_holds(self) -> bool:
        """Return whether every predicate of the task's goal holds."""
        return all(self.holds(predicate) for predicate in self._description.goal)

    def burner_is_lit(self) -> int:
        """Return a bit for each of the scene's `burners`, which is set if its knob is on."""
        lit = 0
        for bit, burner in enumerate(self._burners):
            lit |= self.holds(burner.lit) << bit
        return lit

    def holds(self, predicate: Predicate) -> bool:
        """Return whether one predicate holds."""
        match predicate:
            case OnObject():
                return self._is_on_object(predicate)
            case OnRegion() | InRegion() if self._is_far_from_region(predicate):
                return False
            case OnRegion():
                return self._is_on_region(predicate)
            case InRegion():
                return self._is_in_region(predicate)
            case JointWithin():
                for joint in (predicate.joint, *predicate.others):
                    if predicate.lowest < self._joint(joint).qpos.item() < predicate.highest:
                        return True
                return False
            case Above():
                base_m = self._data.body(predicate.support).xpos[2]
                return bool(self._positions[predicate.item][2] - base_m >= predicate.height_m)

    def _is_far_from_region(self, predicate: OnRegion | InRegion) -> bool:
        """Most steps need only this test, which is several times quicker than the exact ones."""
        item, centre = self._positions[predicate.item], self._site(predicate.region).xpos
        reach_m = math.hypot(*predicate.half_size_m) + ON_REGION_BAND_M[1]
        return math.dist(item.tolist(), centre.tolist()) > reach_m

    def _is_on_object(self, predicate: OnObject) -> bool:
        item, base = self._positions[predicate.item], self._positions[predicate.base]
        x, y, z = map(operator.sub, item.tolist(), base.tolist())
        is_above = z >= 0 and math.hypot(x, y) < MAX_OFF_CENTRE_M
        return is_above and self._touches(predicate.item, predicate.base)

    def _is_on_region(self, predicate: OnRegion) -> bool:
        site = self._site(predicate.region)
        # Stock multiplies by the site's matrix where its transpose is meant; so must we.
        x, y, z = site.xmat.reshape(3, 3) @ (self._positions[predicate.item] - site.xpos)
        half_x, half_y, half_z = predicate.half_size_m
        under, over = ON_REGION_BAND_M
        if not (abs(x) < half_x and abs(y) < half_y and half_z + under < z < half_z + over):
            return False
        return predicate.owner is None or self._touches(predicate.item, predicate.owner)

    def _is_in_region(self, predicate: InRegion) -> bool:
        site = self._site(predicate.region)
        half_x, half_y, half_z = np.abs(site.xmat.reshape(3, 3) @ predicate.half_size_m).tolist()
        x, y, z = (self._positions[predicate.item] - site.xpos).tolist()
        return abs(x) < half_x and abs(y) < half_y and -half_z - IN_REGION_SLACK_M < z < half_z

    def _touches(self, item: str, other: str) -> bool:
        pairs = self._engine.contacts["geom"][: self._engine.contact_count[0]]
        return bool((self._geom_mask(item)[pairs] & self._geom_mask(other)[pairs[:, ::-1]]).any())

    def _geom_mask(self, item: str) -> np.ndarray:
        if item not in self._geom_masks:
            geoms = [self._model.geom(g).id for g in self._description.items[item].contact_geoms]
            self._geom_masks[item] = np.isin(np.arange(self._model.ngeom), geoms)
        return self._geom_masks[item]
