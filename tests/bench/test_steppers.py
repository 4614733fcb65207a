import pytest

from noma_bench.speed import steppers
from support import MULTI


@pytest.mark.parametrize("face", ["single", "parallel", "aec"])
def test_a_timed_loop_plays_on_over_the_ends_of_episodes(face):
    assert steppers.of(MULTI, face, episode_length=3)() == 50
