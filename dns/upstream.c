#include "dns/upstream.h"

#define CARES_NO_DEPRECATED
#include <ares.h>

#include "dns/hosts.h"
#include "policy/desk.h"

#define FIRST_TIMEOUT_MS 1500 /* c-ares doubles it for the second round */
#define TRIES 2
#define CLASS_IN 1
#define HOSTS_TTL 5
#define RESOLV_CONF "/etc/resolv.conf"

struct watch {
    LIST_ENTRY(watch) link;
    struct event event;
};

struct upstream {
    struct loop *loop;
    const char *servers;
    ares_channel channel; /* made at the first query */
    bool deaf;            /* one of its sockets could not be watched */
    struct timespec configured;
    struct hosts hosts;
    struct event *timer;
    LIST_HEAD(, watch) watches;
};

static void set_timer(struct upstream *upstream)
{
    struct timeval delay;

    if (ares_timeout(upstream->channel, NULL, &delay))
        event_add(upstream->timer, &delay);
}

static void on_ready(int fd, short what, void *context)
{
    struct upstream *upstream = context;

    if (!upstream->channel)
        return;
    ares_process_fd(upstream->channel, what & EV_READ ? fd : ARES_SOCKET_BAD,
                    what & EV_WRITE ? fd : ARES_SOCKET_BAD);
    set_timer(upstream);
}

/* Queries share a socket, so one that cannot be watched needs a new channel for the next. */
static void on_socket(void *context, ares_socket_t fd, int readable, int writable)
{
    struct upstream *upstream = context;
    short what = (short)((readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
    struct watch *watch;

    LIST_FOREACH(watch, &upstream->watches, link)
        if (event_get_fd(&watch->event) == fd)
            break;
    if (watch) {
        event_del(&watch->event);
        LIST_REMOVE(watch, link);
        free(watch);
    }
    if (!what)
        return;
    if (!(watch = malloc(sizeof(*watch)))) {
        upstream->deaf = true;
        return;
    }
    event_assign(&watch->event, loop_base(upstream->loop), fd, (short)(what | EV_PERSIST), on_ready,
                 upstream);
    upstream->deaf |= event_add(&watch->event, NULL) != 0;
    LIST_INSERT_HEAD(&upstream->watches, watch, link);
}

static void close_channel(struct upstream *upstream)
{
    if (upstream->channel)
        ares_destroy(upstream->channel);
    upstream->channel = NULL;
    upstream->deaf = false;
}

static bool open_channel(struct upstream *upstream, struct error *err)
{
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES | ARES_FLAG_EDNS,
        .timeout = FIRST_TIMEOUT_MS,
        .tries = TRIES,
        .ednspsz = DNS_UDP_MAX,
        .sock_state_cb = on_socket,
        .sock_state_cb_data = upstream,
    };
    int mask = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_EDNSPSZ |
               ARES_OPT_SOCK_STATE_CB;
    int status = ares_init_options(&upstream->channel, &options, mask);

    if (status == ARES_SUCCESS && upstream->servers)
        status = ares_set_servers_ports_csv(upstream->channel, upstream->servers);
    if (status == ARES_SUCCESS)
        return true;
    close_channel(upstream);
    return fail(err, ERROR_SYSTEM, "cannot set up the resolver: %s", ares_strerror(status));
}

/* A laptop changes networks, and its name servers with them. */
static bool ensure_channel(struct upstream *upstream)
{
    struct error err;

    if (upstream->deaf ||
        (!upstream->servers && file_has_changed(RESOLV_CONF, &upstream->configured)))
        close_channel(upstream);
    return upstream->channel || open_channel(upstream, &err);
}

struct upstream *upstream_new(struct loop *loop, const char *servers, struct error *err)
{
    struct upstream *upstream = calloc(1, sizeof(*upstream));

    if (upstream) {
        upstream->loop = loop;
        upstream->servers = servers;
        upstream->timer = evtimer_new(loop_base(loop), on_ready, upstream);
    }
    if (upstream && upstream->timer ? !servers || open_channel(upstream, err) : fail_memory(err))
        return upstream;
    upstream_free(upstream);
    return NULL;
}

void upstream_free(struct upstream *upstream)
{
    if (!upstream)
        return;
    close_channel(upstream);
    hosts_free(&upstream->hosts);
    event_release(upstream->timer);
    free(upstream);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is c-ares's */
static void on_reply(void *context, int status, int timeouts, unsigned char *reply, int len)
{
    struct upstream_query *query = context;
    const struct question *question = &query->question;

    (void)status;
    (void)timeouts;
    query->done(query, reply && len > 0 ? dns_parse_answer(span_of(reply, (size_t)len),
                                                           &question->name, question->type)
                                        : NULL);
}

void upstream_ask(struct upstream *upstream, struct upstream_query *query)
{
    const struct question *question = &query->question;
    const struct ip *addresses = NULL;
    size_t count = 0;

    if (desk_has_name(&question->name) || !ensure_channel(upstream)) {
        query->done(query, NULL);
        return;
    }
    if (question->type == DNS_TYPE_A || question->type == DNS_TYPE_AAAA)
        addresses = hosts_find(&upstream->hosts, &question->name, &count);
    if (count) {
        query->done(query, dns_answer_of(question->type, addresses, count, HOSTS_TTL));
        return;
    }
    ares_query(upstream->channel, question->name.text, CLASS_IN, question->type, on_reply, query);
    set_timer(upstream);
}
