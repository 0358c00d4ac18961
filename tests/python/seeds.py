import os


def seeds(count):
    """Those of a random test. TENON_TEST_SEED moves the first, and TENON_TEST_COUNT the last."""
    first = int(os.environ.get("TENON_TEST_SEED", 0))
    return range(first, first + int(os.environ.get("TENON_TEST_COUNT", count)))
