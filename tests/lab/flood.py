"""A greedy sandbox's load, which stops by itself: flood.py ADDRESS SECONDS SILENT [PACE].

It holds SILENT connections to port 443 that say nothing, and then opens and drops connections and
sends DNS queries without waiting for answers, PACE rounds a second or as fast as it can. It prints
"ready" when that begins, and what it sent when it ends.
"""

import json
import resource
import socket
import sys
import time

QUERIES_A_ROUND = 8
QUERY = b"\0\1\1\0\0\1\0\0\0\0\0\0\7example\3com\0\0\1\0\1"


def knock(address):
    client = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    client.connect_ex((address, 443))
    return client


def flood(address, seconds, pace):
    asker = socket.socket(type=socket.SOCK_DGRAM)
    began, rounds = time.monotonic(), 0
    while (spent := time.monotonic() - began) < seconds:
        if pace and rounds > spent * pace:
            time.sleep(0.001)
            continue
        knock(address).close()
        for _ in range(QUERIES_A_ROUND):
            asker.sendto(QUERY, (address, 53))
        rounds += 1
    return rounds


def main(address, seconds, silent, pace=0):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    held = [knock(address) for _ in range(min(int(silent), most - 16))]
    print("ready", flush=True)
    rounds = flood(address, float(seconds), float(pace))
    print(json.dumps({"silent": len(held), "connections": rounds,
                      "queries": rounds * QUERIES_A_ROUND}))


if __name__ == "__main__":
    main(*sys.argv[1:])
