"""The skills for loose items: grasp and place, or push."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from libero_rig.policies.scripted.boxes import clearance, moved
from libero_rig.policies.scripted.grasps import Grasp, grasps_of, strain
from libero_rig.policies.scripted.hand import CLOSED, TIP_M, hand_boxes
from libero_rig.policies.scripted.poses import HAND_DOWN, UP, Pose, length
from libero_rig.policies.scripted.reaching import (
    ROOM_M,
    crowding,
    reach,
    reaching_cost,
    release,
    squeeze,
)
from libero_rig.policies.scripted.routes import travel
from libero_rig.policies.scripted.servo import Move
from libero_rig.policies.scripted.spots import Placing, Spot, spots_for
from libero_rig.policies.scripted.world import World
from libero_rig.tasks.description import OnRegion

LIFT_M = 0.03
# An item may be let go from higher up, where the hand has no room to follow it.
DROPS_M = (0.0, 0.015, 0.03, 0.05, 0.07, 0.09, 0.11)
DROP_COST_PER_M = 15.0
# An item that has shifted this far in the hand is lost.
SLIP_M = 0.028


class Plan(NamedTuple):
    grasp: Grasp
    spot: Spot
    cost: float


def carry(world: World, goal: Placing) -> Iterator[Move]:
    body, frame = world.body(goal.item), world.standing_pose(goal.item)
    # The frame in which the item stands, fixed to the item from here on.
    standing = frame.seen_from(world.pose(goal.item))
    plan = _best_plan(world, goal)
    if plan is None:
        return
    grasp, spot, _ = plan
    yield from reach(world, grasp)
    yield squeeze(grasp.hand)
    yield Move(grasp.hand.shifted(UP * LIFT_M), CLOSED, within_m=0.015, looks=1)

    def item_in_hand() -> Pose:
        return world.pose(goal.item).place(standing).seen_from(world.hand)

    def is_lost() -> bool:
        pinched = item_in_hand().place(grasp.hand.seen_from(frame))
        return length(pinched.pos) > SLIP_M

    def hand_at_spot() -> Pose:
        """The planned orientation, and the position that allows for how the item hangs."""
        mat = spot.item.place(grasp.hand.seen_from(frame)).mat
        return Pose(spot.item.pos - mat @ item_in_hand().pos, mat)

    if is_lost():
        return
    load = np.vstack([hand_boxes(CLOSED), moved(world.boxes(body), world.hand.inverse())])
    entrance = hand_at_spot().shifted(spot.way_out)
    yield from travel(world.hand, entrance, CLOSED, load, world.obstacles(but=[body]))
    yield Move(entrance, CLOSED, within_m=0.012, looks=2)
    if is_lost():
        return
    down = hand_at_spot()
    yield Move(down, CLOSED, within_m=0.006, speed=0.8, looks=1)
    yield from release(down, grasp.grip)


def push(world: World, goal: OnRegion) -> Iterator[Move]:
    """Press the fingertips into a flat item, and slide it along the table."""
    on_item = Pose(world.pose(goal.item).pos + UP * TIP_M, HAND_DOWN)
    yield from reach(world, Grasp(on_item, CLOSED, 0.0))
    while length((world.pose(goal.item).pos - world.hand.pos)[:2]) < 0.06:
        item = world.pose(goal.item).pos
        missing = (world.region(goal.region).pos - item) * (1, 1, 0)
        ahead = world.hand.pos + missing * min(1.0, 0.04 / length(missing))
        ahead[2] = item[2] + TIP_M - 0.004
        yield Move(Pose(ahead, HAND_DOWN), CLOSED, within_m=1.0, looks=1)
        if world.holds(goal):
            break
    yield from release(world.hand, CLOSED)


def _best_plan(world: World, goal: Placing) -> Plan | None:
    """The grasp and the spot that go best together, by branch and bound."""
    body, frame = world.body(goal.item), world.standing_pose(goal.item)
    own, others = world.boxes(body), world.obstacles(but=[body])
    spots = spots_for(world, goal, moved(own, frame.inverse()), others)
    best = None
    bound = np.inf
    for grasp in grasps_of(own, frame):
        if grasp.cost + spots[0].cost >= bound:
            break
        taking = grasp.cost + reaching_cost(grasp, own, others)
        hold = grasp.hand.seen_from(frame)
        for spot in spots:
            if taking + spot.cost >= bound:
                break
            hand = spot.item.place(hold)
            base = taking + spot.cost + strain(hand.mat)
            for drop_m in DROPS_M if not spot.way_out[:2].any() else (0.0,):
                cost = base + DROP_COST_PER_M * drop_m
                if cost >= bound:
                    break
                raised = hand.shifted(UP * drop_m)
                cost += crowding(clearance(hand_boxes(grasp.grip), raised, others, ROOM_M))
                if cost < bound:
                    higher = spot._replace(item=spot.item.shifted(UP * drop_m))
                    best, bound = Plan(grasp, higher, cost), cost
    return best
