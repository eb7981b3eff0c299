import pytest

from fairjax.system.progress import Clock


def test_the_clock_keeps_counting_after_an_error():
    clock = Clock()
    with pytest.raises(MemoryError), clock.timing("compiling"):
        raise MemoryError
    with clock.timing("training"), clock.timing("saving"):
        pass
    assert list(clock.seconds) == ["compiling", "training"]
