"""How much the quick recipe looks at, and for how long. This also bounds its memory."""

from typing import NamedTuple


class Budget(NamedTuple):
    views: int
    scout_steps: int
    steps: int
    """The head's, and the refiner's."""
    crops: int


BUDGETS = {
    "low": Budget(views=200, scout_steps=150, steps=300, crops=1000),
    "normal": Budget(views=480, scout_steps=250, steps=800, crops=2800),
    "high": Budget(views=1440, scout_steps=400, steps=2000, crops=8000),
}
LOOKS = {"low": 2, "normal": 2, "high": 4}  # at each find, in every later search

_FEW_BOXES, _GROWTH, _MOST_TIMES = 15, 0.2, 1.4


def budget_for(effort: str, boxes: int) -> Budget:
    """More boxes have more to teach."""
    times = min(max(boxes / _FEW_BOXES, 1) ** _GROWTH, _MOST_TIMES)
    return Budget(*(round(times * each) for each in BUDGETS[effort]))
