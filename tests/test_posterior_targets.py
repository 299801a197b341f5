"""The posteriors' benchmark fails when it should."""

import pytest

from benchmarks.posteriors import Result, close_calls, misses

PASSING = {
    "fit": Result(30, [0.51, 0.56]),
    "fit, stopped early": Result(9, [0.55]),
    "NPE": Result(50, [0.6]),
    "FMPE": Result(80, [0.7]),
    "fitted Gaussian": Result(0, [0.52]),
}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"fit": Result(30, [0.51, 0.6])}, ["fit scores above 0.54"]),
        ({"fitted Gaussian": Result(0, [0.5])}, ["fit scores above fitted Gaussian"]),
        ({"NPE": Result(40, [0.6])}, ["fit does not reach NPE's score 5 times sooner"]),
        ({"FMPE": Result(80, [0.54])}, ["fit does not reach FMPE's score 5 times sooner"]),
        ({"NPE": Result(50, [0.5])}, ["fit scores above NPE", "fit does not reach NPE's score 5 times sooner"]),
    ],
)
def test_each_miss_is_named(change, expected):
    assert list(misses("two_moons", PASSING | change)) == expected


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (0.6, []),
        (0.56, ["NPE", "fit, stopped early"]),
        (0.5, ["NPE", "fit"]),
        (0.53, ["NPE", "fit", "fit, stopped early"]),
    ],
)
def test_a_close_race_gets_more_observations_whoever_leads(score, expected):
    assert close_calls(PASSING | {"NPE": Result(50, [score])}) == expected
