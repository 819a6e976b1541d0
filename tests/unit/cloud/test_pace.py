import math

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
def test_requests_at_once(answers, allowed):
    pace = Pace()
    for seconds, overloaded in answers:
        pace.learn("GET", seconds, int(min(8, pace.allowed)), overloaded=overloaded)
    assert allowed <= pace.allowed <= allowed + 0.1
