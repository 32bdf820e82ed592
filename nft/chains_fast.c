/*
 * The fast path's connections, in the forward hook. While one is watched, no packet of the
 * sandbox's passes unless weir has seen it. Once it is open, the kernel passes them unseen, until
 * both ends have closed or one resets.
 */
#include "nft/chains.h"

/* For each sandbox, per second and in a burst. */
#define START_RATE 40000
#define START_BURST 4000
#define QUEUE_RATE 400000
#define QUEUE_BURST 16000

#define ENDINGS (TH_SYN | TH_FIN | TH_RST)
#define BOTH_ENDED (MARK_CLIENT_ENDED | MARK_SERVER_ENDED)
#define IS_KIND(kind) masked(CT_MARK, MARK_KIND_MASK, kind)
#define IS_QUIET masked(CT_MARK, MARK_STATE_MASK, MARK_OPEN), IS_TCP, lacks(TCP_FLAGS, ENDINGS)
/* Or, rarely, a few bytes from the middle of a write. */
#define IS_BARE_ACK is(TCP_FLAGS, TH_ACK), lacks(LENGTH, ~0x7fU)
#define IS_ORDERED(state) is(SCRATCH, MARK_ORDER | (state))
#define MAY_QUEUE below_rate(SET_QUEUED, QUEUE_RATE, QUEUE_BURST)

static bool is_on(const struct chain *c)
{
    return c->config->fast.queue != QUEUE_BY_NOTHING;
}

static void show(const struct chain *c, enum queue_kind kind)
{
    RULE(c, is_calm(SET_QUEUED_CALM), queue_to(kind));
    RULE(c, MAY_QUEUE, queue_to(QUEUE_BUSY(kind)));
}

/* A first SYN that is for the proxy. Unless weir takes it, it goes there. */
static void offer(const struct chain *c)
{
    if (!is_on(c))
        return;
    /* weir names a connection by its addresses alone. */
    if (c->config->fast.zones)
        RULE(c, is_not(CT_ZONE, 0), RETURN);
    RULE(c, is_calm(SET_QUEUED_CALM), offer_to(QUEUE_NEW));
    RULE(c, below_rate(SET_STARTED, START_RATE, START_BURST), offer_to(QUEUE_BUSY(QUEUE_NEW)));
    /* It never matches: a rule that reads the counters makes the kernel keep them. */
    RULE(c, IS_OPEN, is(CT_BYTES, 0), RETURN);
}

/* Before routing, from the sandbox. */
static void fast_arrival(const struct chain *c)
{
    RULE(c, IS_TCP, IS_SYN, masked(CT_MARK, MARK_KIND_MASK, MARK_WATCHED), ACCEPT);
    RULE(c, IS_TCP, IS_SYN, GOTO("stale"));
    RULE(c, IS_TCP, ACCEPT);
    RULE(c, DROP);
}

/* Returns if the connection is not of a sandbox that is attached. */
static void fast(const struct chain *c)
{
    RULE(c, IS_REPLY, in(SET_OWNED, OWNER, DADDR), GOTO("fast_either"));
    RULE(c, is(CT_DIRECTION, IP_CT_DIR_ORIGINAL), in(SET_OWNED, OWNER, SADDR), GOTO("fast_out"));
}

static void fast_out(const struct chain *c)
{
    RULE(c, in(SET_OWNERS, DADDR), DROP);
    rule_if_closed(c, OIF, "discard");
    RULE(c, GOTO("fast_either"));
}

static void fast_either(const struct chain *c)
{
    if (is_on(c)) {
        RULE(c, IS_QUIET, assign(SCRATCH, 0), ACCEPT);
        RULE(c, IS_KIND(MARK_WATCHED), IS_TCP, JUMP("watched"));
        RULE(c, assign(SCRATCH, 0));
        RULE(c, IS_TCP, has(CT_MARK, MARK_OPEN), GOTO("opened"));
        /* An error about the SYN is kept from the sandbox, whose next SYN finds the proxy. */
        RULE(c, IS_RELATED, IS_REPLY, has(CT_STATUS, IPS_SEEN_REPLY),
             masked_not(CT_MARK, MARK_KIND_MASK, MARK_CUT), ACCEPT);
    }
    RULE(c, IS_TCP, MAY_QUEUE, RESET);
    RULE(c, DROP);
}

/* Returns once weir has given the connection another state. */
static void watched(const struct chain *c)
{
    if (!is_on(c))
        return;
    RULE(c, IS_ORDERED(MARK_OPEN), set_state(MARK_OPEN), RETURN);
    RULE(c, masked(SCRATCH, MARK_OWNER_MASK, MARK_ORDER), GOTO("obey"));
    RULE(c, has(CT_STATUS, IPS_DST_NAT), DROP); /* it no longer leads to the name */
    RULE(c, IS_FIRST, ACCEPT);
    /* These two save trips to weir. The hello completes the TCP handshake as well as the ACK before
     * it; if it is slow to come, the server asks again, and the next ACK passes. */
    RULE(c, IS_BARE_ACK, IS_REPLY, ACCEPT);
    RULE(c, IS_BARE_ACK, lacks(CT_MARK, MARK_ACK_SPARED), flag_flow(MARK_ACK_SPARED), DROP);
    show(c, QUEUE_WATCH);
    RULE(c, DROP);
}

static void obey(const struct chain *c)
{
    for (uint32_t state = MARK_OPEN + 1; is_on(c) && state <= MARK_STATE_MASK; state++)
        RULE(c, IS_ORDERED(state), set_state(state), RETURN);
    RULE(c, set_state(MARK_CUT));
}

/* A server that takes SYN cookies could start afresh on the ports of a connection that has ended.
 * So nothing passes after a reset, and after both FINs only what weir has seen. */
static void opened(const struct chain *c)
{
    if (!is_on(c))
        return;
    RULE(c, has(TCP_FLAGS, TH_SYN), DROP);
    RULE(c, has(TCP_FLAGS, TH_RST), set_state(MARK_CUT), offer_to(QUEUE_END));
    RULE(c, IS_KIND(MARK_OPEN | BOTH_ENDED), GOTO("closing"));
    RULE(c, has(CT_MARK, MARK_LEASED), not_in(SET_LEASES, OWNER), GOTO("lapsed"));
    RULE(c, lacks(TCP_FLAGS, TH_FIN), ACCEPT);
    RULE(c, IS_REPLY, lacks(CT_MARK, MARK_SERVER_ENDED), flag_flow(MARK_SERVER_ENDED));
    RULE(c, is(CT_DIRECTION, IP_CT_DIR_ORIGINAL), lacks(CT_MARK, MARK_CLIENT_ENDED),
         flag_flow(MARK_CLIENT_ENDED));
    RULE(c, IS_KIND(MARK_OPEN | BOTH_ENDED), offer_to(QUEUE_END));
    RULE(c, ACCEPT);
}

static void closing(const struct chain *c)
{
    if (is_on(c))
        show(c, QUEUE_END);
    RULE(c, DROP);
}

/* One of the sandbox's grants has ended, and weir has not yet said which connections go with it. */
static void lapsed(const struct chain *c)
{
    if (is_on(c))
        show(c, QUEUE_LAPSED);
    RULE(c, DROP);
}

/* To an interface that is closed. Both ends hear of it if a detach has cut their connection. */
static void abandoned(const struct chain *c)
{
    RULE(c, IS_KIND(MARK_CUT), IS_REPLY, IS_TCP, lacks(TCP_FLAGS, TH_RST), MAY_QUEUE,
         log_to(c->config->port, LOG_CUT), RESET);
    RULE(c, DROP);
}

/* Tracked, it would start a connection of its own wherever the real one has NAT. */
static void injected(const struct chain *c)
{
    if (is_on(c))
        RULE(c, is(SCRATCH, MARK_INJECTED), in(SET_OWNERS, DADDR), NOTRACK);
}

// clang-format off
const struct chain_plan FAST_CHAINS[] = {
    {"injected", injected, "filter", NF_INET_LOCAL_OUT, PRIORITY_BEFORE_TRACKING},
    PLAIN(offer),
    PLAIN(fast_arrival),
    PLAIN(fast),
    PLAIN(fast_out),
    PLAIN(fast_either),
    PLAIN(watched),
    PLAIN(obey),
    PLAIN(opened),
    PLAIN(closing),
    PLAIN(lapsed),
    PLAIN(abandoned),
    {0},
};
// clang-format on
