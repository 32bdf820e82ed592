/* What the kernel offers the fast path. `fd` is a NETLINK_NETFILTER socket. Nothing changes. */
#pragma once

#include "nft/ruleset.h"

/* Fails, and says what is missing, if the kernel cannot run it. */
MUST_USE bool probe_fast_path(int fd, struct fast_features *out, struct error *err);

/* Whether any table has a flowtable. Packets that one takes pass no chain. */
bool probe_flowtables(int fd);
