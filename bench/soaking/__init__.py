"""The parts of bench/soak.py.

    targets.py   the places that sandboxes send to, and the one rule that opens each
    model.py     what may get out, and when; it shares no code with weir
    traffic.py   the sandboxes' clients
    origins.py   the servers, and the upstream resolver
    changes.py   random changes, each as a request and as the state that it leads to
    driver.py    makes the changes, kills the daemon, and checks what comes back
    gauge.py     the daemon's memory and descriptors
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
