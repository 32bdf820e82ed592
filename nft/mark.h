/* A connection's mark: the sandbox that owns it, and in the low four bits how weir treats it. */
#pragma once

#include <stdint.h>

#define MARK_OWNER_MASK 0xfffffff0U
#define MARK_STATE_MASK 0xfU

/* With none of these, the kernel judges each packet by its address. */
#define MARK_PROXIED 1U
#define MARK_RELAYED 2U /* beside MARK_PROXIED: UDP that is for the relay, not for the resolver */

/* The whole mark of a connection that the proxy made. */
#define MARK_DIALLED 2U

/* The fast path. */
#define MARK_FAST_BITS 12U
#define MARK_WATCHED 4U /* packets are queued; and beside it: */
#define MARK_ACK_SPARED 2U
#define MARK_CUT 5U  /* every packet is refused */
#define MARK_OPEN 8U /* packets pass; and beside it: */
#define MARK_SERVER_ENDED 1U
#define MARK_LEASED 2U /* only a grant allows it */
#define MARK_CLIENT_ENDED 4U

/* What tells the states apart. MARK_LEASED can be set and cleared in any without changing it. */
#define MARK_KIND_MASK 13U

static inline uint32_t owner_mark(uint32_t owner)
{
    return owner << 4;
}
