"""--sample, for the round under the sanitizers, in which each process costs twice as much."""

import zlib
from collections import defaultdict

SHARE = 5  # One case in so many.


def pytest_addoption(parser):
    parser.addoption("--sample", action="store_true",
                     help="run every test, but only a fifth of its cases, and at least one")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--sample"):
        return
    cases = defaultdict(list)
    for item in items:
        cases[item.nodeid.partition("[")[0]].append(item)
    kept = {item for each in cases.values() for item in sorted(
        each, key=lambda item: zlib.crc32(item.nodeid.encode()))[:-(-len(each) // SHARE)]}
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]
