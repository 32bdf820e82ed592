"""`weir diff` and `weir check` on a policy's upstream."""


def test_diff_shows_a_change_but_no_password(weir, tmp_path):
    for name, url in ("a", "u:hush1@p.test:1"), ("b", "u:hush2@p.test:1"), ("c", "q.test:1"):
        (tmp_path / f"{name}.yaml").write_text(f"upstream: socks5h://{url}")
    assert "upstream_credentials: hidden -> changed" in weir("diff", "a.yaml", "b.yaml").stdout
    moved = weir("diff", "a.yaml", "c.yaml").stdout
    assert "upstream: socks5h://p.test:1 -> socks5h://q.test:1" in moved and "hush" not in moved


def test_a_bad_url_is_located_but_not_quoted(weir):
    result = weir("check", "p.yaml", policy="upstream: ftp://u:hush@p.test")
    said = result.stdout + result.stderr
    assert result.returncode == 2 and "p.yaml:1:11" in said and "hush" not in said
