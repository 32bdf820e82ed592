"""The commands' output on a real terminal, beside the same in a pipe."""

import json
import os
import pty
import re
import subprocess
import termios
from contextlib import suppress

import pytest

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
EVENTS = [
    {"time": "2030-01-31T22:59:58.114Z", "kind": "tls", "verdict": "allow", "host": "example.com",
     "port": 443, "rule": "example.com"},
    {"time": "2030-01-31T23:00:01.000Z", "kind": "dns", "verdict": "deny", "qtype": 1,
     "host": "docs.example", "reason": "no rule allows it"},
    {"time": "2030-01-31T23:00:02.000Z", "kind": "admin", "action": "grant", "actor": "uid:0",
     "change": {"reason": "\x1b[2J\x9b31m\u202eevil\r\n " + "漢字" * 30}},
    {"time": "2030-01-31T23:00:03.000Z", "kind": "http", "verdict": "allow", "host": "example.com",
     "port": 443, "method": "GET", "path": "/v1/a", "status": 200},
]


@pytest.fixture
def terminal(binary, tmp_path):
    """terminal(*args, columns=..., NAME=value) returns what the command sent to a pty."""
    (tmp_path / "p.yaml").write_text("allow: [example.com]")
    (tmp_path / "q.yaml").write_text("allow: [example.org]")
    (tmp_path / "log").write_text("".join(
        json.dumps({"seq": seq, "sandbox": "agent"} | event) + "\n"
        for seq, event in enumerate(EVENTS, 1)))

    def run(*args, columns=120, **env):
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, columns))
        with subprocess.Popen([binary, *args], cwd=tmp_path, stdout=theirs,
                              env={"TERM": "xterm", "TZ": "CET-1"} | env):
            os.close(theirs)
            output = b""
            with suppress(OSError), open(ours, "rb", buffering=0) as screen:
                while data := screen.read(4096):
                    output += data
        return output.decode().replace("\r\n", "\n")
    return run


def test_the_log_is_aligned_in_local_time_with_denials_in_red(terminal):
    shown = terminal("log", "--file", "log")
    assert "\x1b[1;31mdeny\x1b[0m" in shown and "\x1b[32mallow\x1b[0m" in shown
    assert "GET /v1/a  status 200" in shown
    assert COLOUR.sub("", shown).splitlines()[:4] == [
        "Thursday 2030-01-31 (CET)",
        "23:59:58  agent         allow       tls    example.com:443               rule example.com",
        "Friday 2030-02-01 (CET)",
        "00:00:01  agent         deny        dns    docs.example                  "
        "A  no rule allows it"]


@pytest.mark.parametrize("columns", [60, 80, 120])
def test_notes_wrap_inside_the_window_and_stay_text(terminal, columns):
    shown = COLOUR.sub("", terminal("log", "--file", "log", columns=columns))
    assert not re.search("[\x1b\x9b\u202e\r]", shown) and r"\x1b[2J" in shown
    assert shown.count("漢") == 30
    assert max(len(line) + len(re.findall("[漢字]", line)) for line in shown.split("\n")) <= columns


def test_a_pipe_gets_whole_lines_in_utc(terminal, weir):
    assert weir("log", "--file", "log").stdout.splitlines()[1] == (
        "2030-01-31T23:00:01.000Z  agent         deny        dns    docs.example                  "
        "A  no rule allows it")
    words = "log", "--file", "log", "--json"
    assert terminal(*words) == weir(*words).stdout


@pytest.mark.parametrize("command", ["log --file log", "explain --policy p.yaml example.org",
                                     "check p.yaml", "diff p.yaml q.yaml"])
def test_colour_adds_nothing_else_and_can_be_turned_off(terminal, weir, command):
    words = command.split()
    coloured = terminal(*words)
    plain = COLOUR.sub("", coloured)
    assert plain != coloured == terminal(*words, NO_COLOR="")
    assert plain == terminal(*words, NO_COLOR="1") == terminal(*words, TERM="dumb")
    assert words[0] == "log" or plain == weir(*words).stdout
