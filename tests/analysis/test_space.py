"""Sets that are larger than those of a small policy take other paths through the code."""

import random

from palisade.analysis import index, space


def as_ranges(numbers):
    return space.ranges((each, each) for each in numbers)


def test_ranges_behave_as_sets():
    rng = random.Random(0)
    for _ in range(300):
        one = set(rng.sample(range(200), rng.choice([0, 3, 60, 200])))
        other = set(rng.sample(range(200), rng.choice([0, 3, 60])))
        other ^= one if rng.random() < 0.5 else set()
        these, those = as_ranges(one), as_ranges(other)
        assert space.common(these, those) == as_ranges(one & other)
        assert space.without(these, those) == as_ranges(one - other)
        assert space.union([these, those]) == as_ranges(one | other)


def test_a_coarse_index_misses_no_rule(monkeypatch):
    monkeypatch.setattr(index, "_MAX_BUCKETS", 16)
    rng = random.Random(0)
    boxes = [tuple(as_ranges(rng.sample(range(99), 4)) for _ in "ab") for _ in range(200)]
    rules = index.Index([[box] for box in boxes])
    for box in boxes:
        touching = set(index.members(rules.touching(box, index.before(200))))
        assert {at for at, other in enumerate(boxes) if space.meet(box, other)} <= touching
        assert len(touching) < 200
        assert boxes.index(box) in index.members(rules.at(space.corner(box), index.before(200)))
