"""When robosuite's sensors fire."""

from libero_rig.sim.controller import SUBSTEP_S


class SensorClock:
    """Stock's sensors keep a clock of their own, which each forced reading puts ahead a substep.

    So they fire after a step's last substep following `reset`, after the last but one following
    `set_init_state` too, and earlier still for each further reading. The clock is summed as stock
    sums it, since rounding decides some ties.
    """

    def __init__(self, control_hz: float) -> None:
        self._period_s = 1.0 / control_hz
        # Stock rounds down, so that 30 Hz runs at 31.25.
        self.substeps = int(self._period_s / SUBSTEP_S)
        self._elapsed_s, self._has_fired = 0.0, False

    def reset(self) -> None:
        """Begin a new period."""
        self._elapsed_s = 0.0

    def force(self) -> None:
        """Count a reading that was taken between steps."""
        self._has_fired = True
        self._run(1)

    def step(self) -> int:
        """Count a step, and return how many substeps after the last but one its reading comes.

        If it has none, that is before its first.
        """
        return self._run(self.substeps) - (self.substeps - 2)

    def _run(self, substeps: int) -> int:
        elapsed_s, has_fired, last = self._elapsed_s, self._has_fired, -1
        for substep in range(substeps):
            elapsed_s += SUBSTEP_S
            if not has_fired:
                has_fired, last = True, substep
            if elapsed_s >= self._period_s:
                elapsed_s, has_fired = elapsed_s % self._period_s, False
        self._elapsed_s, self._has_fired = elapsed_s, has_fired
        return last
