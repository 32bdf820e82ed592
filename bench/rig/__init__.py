"""What the benchmarks of traffic share. They run in the tests' sealed namespaces.

    +-- sandbox ---+ veth +-- host -----------------+ veth +-- net -------------------+
    | generator    +------+ NAT, and one contender  +------+ origins, upstream DNS    |
    +--------------+      +-------------------------+      +--------------------------+

    site.py        the namespaces above, and their origins
    contenders.py  weir and its peers, with their configurations
    inspecting.py  those that decrypt, and their origins; slow_origin.py is one
    jobs.py        the loads, and what is measured under each
    meters.py      processor time and memory
    report.py      Markdown tables, and the targets
    chart.py       the README's picture
    api.py         a light client for weir's API, and policies to send it
"""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))
