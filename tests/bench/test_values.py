"""Values as people type them."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from noma_bench import units
from noma_bench.commands.values import assignments, grid, settings_like


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("coverage=false", False),
        ("coverage=TRUE", True),
        ("subchannels=8.0", 8),
        ("slots=1e5", 100_000),
        ("slots=100_000", 100_000),
        ("split=.2", 0.2),
        ("split=paper", "paper"),
        ("name=\"'8'\"", "8"),
        ("channels=None", None),
        ("users=2,4,6", (2, 4, 6)),
        ("users=2, 4, 6", (2, 4, 6)),
        ("'users=(2.0, 4)'", (2, 4)),
        ("users=4,", (4,)),
        ("sites_m=[[0,0],[500,0]]", [[0, 0], [500, 0]]),
        ("sites_m=[[0, 0], [0.5km, 0]]", [[0, 0], [500, 0]]),
        ("shadowing_db=4:10", "4:10"),
        ("noise_dbm_hz=\N{MINUS SIGN}174", -174),
        ("channels=data/2024-01-05/run.1.npy", "data/2024-01-05/run.1.npy"),
        ('"channels=Bob\'s trace (2).npy"', "Bob's trace (2).npy"),
        (r"'channels=C:\data\lr=1.npy'", r"C:\data\lr=1.npy"),
        ("access=5g", "5g"),
        ("max_power_w=38dBm", 10**0.8),
        ("max-power-w=30dbm", 1),
        ("'max_power_w=-10 dBW'", 0.1),
        ("max_power_w=[40dBm,200mW]", [10, 0.2]),
        ("delay_spread_s=100ns", 100e-9),
        ("min_rate_bps=1.5Mbps", 1_500_000),
    ],
)
def test_a_value(typed, value):
    (found,) = assignments(shlex.split(typed)).values()
    assert repr(found) == repr(value)


_SINGLE = st.one_of(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.text("ab ,[)=:'"))


@given(st.recursive(_SINGLE, lambda inner: st.lists(inner) | st.lists(inner).map(tuple), max_leaves=6))
def test_what_python_prints_is_read_back(value):
    assert assignments([f"key={value!r}"]) == {"key": value}


def test_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (path := tmp_path / "a=1,b=2 :).npy").touch()
    assert assignments([f"one={path}", "two=~/x.npy"]) == {"one": str(path), "two": str(tmp_path / "x.npy")}


def test_several_keywords_in_one_word():
    assert assignments(["users=2,4,cells=2"]) == {"users": (2, 4), "cells": 2}


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("split=paper,0.2", ["paper", 0.2]),
        ("n=[2,4]", [2, 4]),
        ("n=2,4 n=4,8", [2, 4, 8]),
        ("users=4,(2,4,6)", [4, (2, 4, 6)]),
        ("users=(2,4,6),", [(2, 4, 6)]),
        ("shadowing_db=8,4:10,None", [8, "4:10", None]),
        ("max_power_w=30dBm,10W", [1, 10]),
    ],
)
def test_a_grid(typed, values):
    assert list(grid(typed.split()).values()) == [values]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("max_power_w=20,30,40dBm", "give each value its unit"),
        ("max_power_w=0,10dBm", "give each value its unit"),
        ("max_power_w=38dB", "cannot be given in dB"),
        ("cell_radius_m=3dBm", "cannot be given in dBm"),
        ("users=(2,4", "brackets"),
        ("users=2,,4", "empty place"),
        ("users=", "no value"),
    ],
)
def test_an_unclear_value_is_refused(typed, cause):
    with pytest.raises(ValueError, match=cause):
        grid([typed])


def test_a_whole_rate_stays_a_float():
    class Defaults:
        rate, slots = 0.1, 5

    assert repr(settings_like(Defaults, assignments(["rate=1.0", "slots=1e2"]))) == "{'rate': 1.0, 'slots': 100}"


@pytest.mark.parametrize(
    ("key", "values", "axis"),
    [
        ("max_power_w", [0.001, 10], ("max power (dBm)", [0, 40])),
        ("circuit_power_w", [0, 2], ("circuit power (W)", [0, 2])),
        ("min_rate_bps", [5e5, 2e6], ("min rate (Mbit/s)", [0.5, 2])),
        ("delay_spread_s", [0, 3e-7], ("delay spread (ns)", [0, 300])),
        ("speed_m_s", [1, 3], ("speed (m/s)", [1, 3])),
        ("noise_dbm_hz", [-174], ("noise (dBm/Hz)", [-174])),
        ("subchannels", [2, 4], ("subchannels", [2, 4])),
    ],
)
def test_an_axis_carries_its_unit(key, values, axis):
    assert units.axis(key, values) == axis
