/*
 * Chooses the connection for a request. Connections belong to one session, so no sandbox ever gets
 * one that another has used. HTTP/2 is offered to the origin if the client speaks it, or if the
 * origin takes nothing else: an HTTP/1 client's headers keep their case that way.
 */
#include "proxy/inspect/outbound.h"

#define ORIGINS_MAX 64

static bool may_use_h2(const struct exchange *exchange)
{
    const struct session *session = exchange->session;

    if (exchange->handler)
        return exchange->handler->tls && session->h2;
    return session_is_tls(session) && exchange->request.asks != HTTP_SWITCH_WEBSOCKET &&
           (session->origin_needs_h2 || (session->h2 && !session->origin_lacks_h2));
}

/* Requests gather at a connection that is not ready if it may turn out to take them all. */
static bool suits(const struct origin *origin, const struct exchange *exchange)
{
    if (origin->over || origin->handler != exchange->handler)
        return false;
    if (exchange->request.asks == HTTP_SWITCH_WEBSOCKET && !origin->tunnels)
        return false;
    if (outbound_needs_own_address(exchange) && !origin->verified)
        return false;
    return origin->back ? origin->back->has_room(origin) : origin->offers_h2 || !origin->load;
}

static struct origin *find(const struct exchange *exchange)
{
    struct origin *origin, *pending = NULL;

    LIST_FOREACH(origin, &exchange->session->origins, in_session) {
        if (!suits(origin, exchange))
            continue;
        if (origin->back)
            return origin;
        pending = origin;
    }
    return pending;
}

static bool close_an_idle_one(struct session *session)
{
    struct origin *origin;

    LIST_FOREACH(origin, &session->origins, in_session)
        if (!origin->load)
            return origin->over = true;
    return false;
}

static struct origin *open_another(struct exchange *exchange)
{
    struct session *session = exchange->session;
    const char *why = NULL;

    if (!sandbox_take(session->flow->sandbox, QUOTA_FLOWS)) {
        verdict_deny(exchange, 429, refusal(CODE_LIMIT, "it has too many connections open"));
        return NULL;
    }

    struct origin *origin = origin_open(exchange, may_use_h2(exchange), &why);

    if (!origin)
        exchange_lose_back(exchange, LOSS_FINAL, why);
    return origin;
}

bool origins_assign(struct exchange *exchange)
{
    struct origin *origin = find(exchange);

    if (!origin && exchange->session->origin_count >= ORIGINS_MAX)
        return close_an_idle_one(exchange->session);
    if (origin || (origin = open_another(exchange))) {
        exchange->origin = origin;
        TAILQ_INSERT_TAIL(&origin->exchanges, exchange, in_origin);
        origin->load++;
    }
    return true;
}

void origins_unassign(struct exchange *exchange)
{
    struct origin *origin = exchange->origin;

    if (!origin)
        return;
    TAILQ_REMOVE(&origin->exchanges, exchange, in_origin);
    origin->load--;
    if (origin->back)
        origin->deadline = 0;
    exchange->origin = NULL;
    exchange->sent = false;
    exchange->back_stream = 0;
}
