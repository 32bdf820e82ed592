"""`weir diff` on the key `limits`."""

import json

import pytest


@pytest.mark.parametrize("new, differs, opens", [
    ("limits: {bandwidth: 8Mbit/s}", False, False),
    ("limits: {bandwidth: 10kB/s}", True, False),
    ("limits: {bandwidth: 2MB/s}", True, True),
    ("{}", True, True),
])
def test_a_higher_limit_opens(weir, tmp_path, new, differs, opens):
    (tmp_path / "old.yaml").write_text("limits: {bandwidth: 1MB/s}")
    (tmp_path / "new.yaml").write_text(new)
    result = json.loads(weir("diff", "--json", tmp_path / "old.yaml", tmp_path / "new.yaml").stdout)
    assert (result["differs"], result["opens"]) == (differs, opens)
    assert ("limits.bandwidth" in result["settings"]) == differs
