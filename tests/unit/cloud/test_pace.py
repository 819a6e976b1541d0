import math
from contextlib import ExitStack

from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.pace import Pace

from tests.unit.facts import table

QUICK, REFUSED = (0.1, False), (0.1, True)


@table(
    ("answers", "allowed"),
    {
        "healthy": ([QUICK] * 3, math.inf),
        "refused": ([REFUSED], 4),
        "refused again and again": ([REFUSED] * 9, 1),
        "late": ([QUICK, (1.5, False)], 4),
        "slower, but still quick": ([QUICK, (0.9, False)], math.inf),
        "always slow": ([(3, False), (5, False)], math.inf),
        "recovers": ([REFUSED, *[QUICK] * 21], 5),
    },
)
def test_fixes_at_once(answers, allowed):
    pace = Pace()
    for seconds, overloaded in answers:
        with ExitStack() as turns:
            for _ in range(int(min(8, pace.allowed))):
                turns.enter_context(pace.turn())
            pace.learn("GET", seconds, overloaded=overloaded)
    assert allowed <= pace.allowed <= allowed + 0.1


def test_trouble_of_a_listing_does_not_slow_the_fixes_that_follow():
    (pace := Pace()).learn("GET", 60, overloaded=True)
    assert pace.allowed == math.inf
