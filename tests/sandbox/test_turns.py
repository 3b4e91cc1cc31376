"""Several cases share a message, and each must still get its own verdict."""

import pytest

from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from parityfuzz.targets import TargetInfo
from tests.sandbox.probe import Expression

CRASH = "os.write(2, b'last words'), os.abort()"


def refusing(reason, first="0"):
    """A refusal needs no oracle, and its reason tells which case it answers."""
    return Expression(f"{first}, refuse({str(reason)!r})")


@pytest.fixture(scope="module")
def session():
    info = TargetInfo("probe", "graph", f"{Expression.__module__}:Probe")
    with Session(info, Settings(timeout=3)) as opened:
        yield opened


def verdicts_around(session, odd_one, before="0"):
    """The odd one stands late, where the messages have grown."""
    cases = [refusing(number, before) for number in range(40)]
    cases[25] = Expression(odd_one)
    positions, verdicts = zip(*session.each_verdict(cases), strict=True)
    assert positions == tuple(range(40))
    reasons = [verdict.unsupported for verdict in verdicts]
    assert reasons == [str(number) * (number != 25) for number in range(40)]
    [failure] = verdicts[25].failures
    return failure


def test_a_crash_is_its_own_cases_and_quotes_no_other_output(session):
    failure = verdicts_around(session, CRASH, before="os.write(2, b'chatter')")
    assert failure.kind == "crash"
    assert "last words" in failure.message and "chatter" not in failure.message


def test_a_hang_is_its_own_cases(session):
    assert verdicts_around(session, "load('time').sleep(60)").kind == "hang"


def test_an_error_keeps_its_stage(session):
    failure = verdicts_around(session, "stage('convert'), 1 / 0")
    assert (failure.kind, failure.stage) == ("error", "convert")


def test_a_crash_is_not_lost_when_time_ends_before_the_cases_ahead_of_it_ran_again(
    session, tmp_path
):
    list(session.each_verdict([refusing(0)] * 40))
    mark = str(tmp_path / "crashed")
    slow_later = refusing(0, f"os.path.exists({mark!r}) and load('time').sleep(60)")
    cases = [slow_later, Expression(f"open({mark!r}, 'w'), os.abort()")]
    with session.limited_to(2.5):
        [(position, verdict)] = session.each_verdict(cases)
    assert position == 1 and verdict.failures[0].kind == "crash"
