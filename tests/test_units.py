import pytest

from parityfuzz.cases.base import BadInputError
from parityfuzz.units import parse_duration, parse_memory

DURATIONS = {
    "90": 90,
    1.5: 1.5,
    "250ms": 0.25,
    "2 min": 120,
    "1H5M": 3900,
    "1h30": 5400,
    "1m30": 90,
    "1h 30m 15": 5415,
    "1d": 86400,
    "1d12": 129600,
    "30 sec": 30,
    " 1.5\N{NO-BREAK SPACE}hours ": 5400,
}
SIZES = {"4096": 4096, 150: 150, "4G": 4096, "4 GB": 4096, "1.5gib": 1536, "512Mi": 512}


@pytest.mark.parametrize(("text", "seconds"), DURATIONS.items())
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["", "0", "-3s", "1s500", "1:30", "1,5h", "1 30", "1h 2 moons", "inf", "9" * 400]
)
def test_what_is_no_clear_duration_is_refused(text):
    with pytest.raises(BadInputError, match="not a positive duration"):
        parse_duration(text)


@pytest.mark.parametrize(("text", "mebibytes"), SIZES.items())
def test_sizes(text, mebibytes):
    assert parse_memory(text) == mebibytes


@pytest.mark.parametrize("text", ["4", "4M", "0", "-1", "4,096", "4 cows", "nan", "9" * 400])
def test_what_is_no_usable_size_is_refused(text):
    with pytest.raises(BadInputError, match=r"at least 64 MiB|not a size"):
        parse_memory(text)
