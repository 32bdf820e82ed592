"""`weir diff` sees what a sandbox could open for itself."""

import json

import pytest

WIDE = {"host": "*.a.test", "max": "5m", "total": "1h"}


@pytest.mark.parametrize("old, new, differs, opens", [
    ({}, {"grantable": [WIDE]}, True, True),
    ({"grantable": [WIDE]}, {}, True, False),
    ({"grantable": [WIDE]}, {"grantable": [WIDE | {"max": 300, "reason": "x"}]}, False, False),
    ({"grantable": [WIDE]}, {"grantable": [WIDE | {"max": "6m"}]}, True, True),
    ({"grantable": [WIDE]}, {"grantable": [WIDE | {"total": "30m"}]}, True, False),
    ({"grantable": [WIDE]}, {"grantable": [WIDE, WIDE | {"host": "b.a.test"}]}, True, True),
    ({"grantable": ["*.a.test"]}, {"grantable": ["b.a.test"]}, True, False),
    ({"grantable": [WIDE], "deny": ["b.a.test"]}, {"grantable": [WIDE]}, True, True),
])
def test_changes(weir, tmp_path, old, new, differs, opens):
    paths = [tmp_path / "old.json", tmp_path / "new.json"]
    for path, policy in zip(paths, (old, new)):
        path.write_text(json.dumps(policy))
    result = json.loads(weir("diff", "--json", *paths).stdout)
    assert (result["differs"], result["opens"]) == (differs, opens)
    assert ("grantable" in weir("diff", *paths).stdout) == differs
