"""The choice of stores and of the instruction set. Neither may change a byte."""

import numpy as np
import pytest
from support.processes import run_python
from support.targets import forced_stores

import tensorfill
from tensorfill import _native

MIB = 1 << 20
random = np.random.default_rng(0)


@pytest.mark.parametrize("stores", _native.STORES)
def test_every_kind_of_store_gives_numpys_bytes(stores):
    image = random.integers(0, 256, (300, 401, 3), np.uint8)
    items = [random.integers(1, 99, size, np.int16) for size in (40_000, 3, 0, 9_000, 21_001)]
    padded = np.stack([np.pad(item, (0, 40_000 - len(item)), constant_values=-1) for item in items])
    row = np.pad(np.concatenate(items), (0, 100_000 - sum(map(len, items))), constant_values=-1)
    expected = image.copy()
    expected[1:-1] = (1, 2, 3)
    with forced_stores(stores):
        assert _native.stores_for_fill(1) == stores
        tensorfill.fill(image[1:-1], (1, 2, 3))
        assert tensorfill.full(99_999, -0.0).tobytes() == np.full(99_999, -0.0).tobytes()
        assert tensorfill.pad_batch(items, -1).values.tobytes() == padded.tobytes()
        packed = tensorfill.pack_batch(items, -1, length=100_000, strategy="in_order")
    assert image.tobytes() == expected.tobytes()
    assert packed.values.tobytes() == row.tobytes()


def test_repeated_large_fills_are_right_while_the_stores_are_tried():
    memory = np.zeros(5 * MIB + 2, np.uint8)
    for value in range(1, 30):
        tensorfill.fill(memory[1:-1], value)
        assert memory.tobytes() == b"\0" + bytes([value]) * (5 * MIB) + b"\0"


def test_small_fills_stay_in_the_cache_and_the_largest_do_better():
    assert _native.stores_for_fill(MIB) == "cached"
    assert _native.stores_for_fill(1 << 40) != "cached"


@pytest.mark.slow
@pytest.mark.slow
def test_settings_override_the_choices_and_info_shows_them():
    code = "from tensorfill._cli.main import main; main(['info'])"
    shown = run_python(code, TENSORFILL_STORES=" Prefetched", TENSORFILL_INSTRUCTION_SET="portable")
    assert "instruction set:  portable" in shown
    assert "cached, prefetched from 4 MiB (set by TENSORFILL_STORES)" in shown


@pytest.mark.slow
@pytest.mark.slow
def test_an_unknown_setting_warns_and_lists_the_choices():
    code = """
    import warnings
    with warnings.catch_warnings(record=True) as caught:
        import tensorfill
    print(*(each.message for each in caught), tensorfill.full(2, 7))
    """
    assert run_python(code, TENSORFILL_STORES="fast", TENSORFILL_INSTRUCTION_SET="auto") == (
        "TENSORFILL_STORES='fast' is ignored; here it can be "
        "auto, cached, prefetched, mixed, streaming [7 7]"
    )
