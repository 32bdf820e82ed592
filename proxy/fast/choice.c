#include "base/clock.h"
#include "base/log.h"
#include "nft/probe.h"
#include "policy/request.h"
#include "proxy/fast/internal.h"

#define SHUNNED_MAX 256
#define WATCHED_MAX 1024 /* one thread ends them all, and perhaps at once */
#define REST_MS 600000
#define FLOWTABLES_MS 1000

/* So many SYNs that get no answer, and none that does, show that nothing forwards them. */
#define SANDBOX_FAILURES 2
#define HOST_FAILURES 4

struct shunned {
    struct ip address;
    int64_t until;
};

static void shun(struct lodger *lodger, const struct ip *address, int64_t until)
{
    struct shunned *entry = map_get(&lodger->shunned, pin_key(address));

    if (entry) {
        entry->until = until > entry->until ? until : entry->until;
        return;
    }
    entry = lodger->shunned.count < SHUNNED_MAX ? malloc(sizeof(*entry)) : NULL;
    if (entry)
        *entry = (struct shunned){*address, until};
    if (entry && map_add(&lodger->shunned, entry))
        return;
    free(entry);
    lodger->shuns_all = true;
}

void choice_shun(const struct passage *passage)
{
    shun(passage->lodger, &passage->course.server.ip, INT64_MAX);
}

/* Returns whether it now rests. */
static bool note(struct record *record, bool answered, unsigned most)
{
    record->worked |= answered;
    if (record->worked || ++record->failures < most)
        return false;
    *record = (struct record){.rests_until = clock_now() + REST_MS};
    return true;
}

void choice_note_answer(const struct passage *passage, bool answered)
{
    const struct ip *address = &passage->course.server.ip;
    size_t family = address->family == IP_V6;

    note(&passage->lodger->records[family], answered, SANDBOX_FAILURES);
    if (note(&passage->fast->records[family], answered, HOST_FAILURES))
        log_line("no IPv%u connection that the host forwarded was answered, so the proxy takes all "
                 "for ten minutes; the fast path needs forwarding and NAT",
                 address->family);
    if (!answered)
        shun(passage->lodger, address, clock_now() + REST_MS);
}

static bool is_shunned(const struct fast *fast, const struct lodger *lodger,
                       const struct query *query)
{
    const struct shunned *entry = map_get(&lodger->shunned, pin_key(query->addr));
    size_t family = query->addr->family == IP_V6;

    return lodger->shuns_all || (entry && query->now < entry->until) ||
           query->now < lodger->records[family].rests_until ||
           query->now < fast->records[family].rests_until;
}

/* A flowtable could take a connection over before its hello. */
static bool has_flowtables(struct fast *fast, int64_t now)
{
    if (now - fast->flowtables_probed >= FLOWTABLES_MS) {
        bool found = probe_flowtables(fast->config.conntrack_fd);

        if (found && !fast->has_flowtables)
            log_line("the host has a flowtable, so the proxy takes all connections");
        fast->has_flowtables = found;
        fast->flowtables_probed = now;
    }
    return fast->has_flowtables;
}

static bool passes(const struct view *view, const struct query *query)
{
    struct verdict verdict = policy_decide(view->stack, query);

    return verdict_passes(&verdict);
}

/* Some name at the address is allowed, and the stream can be nothing but TLS that stays
 * encrypted: else only the proxy could carry it. */
static bool suits(struct sandbox *sandbox, const struct view *view, struct query query)
{
    struct pinned_names found;
    bool any = false;

    sandbox_names_at(sandbox, query.addr, &found);
    for (size_t i = 0; i < found.count; i++) {
        query.name = &found.names[i];
        query.pinned = false;
        if (policy_inspects(view->stack, &query))
            return false;
        any = any || policy_decide(view->stack, &query).outcome == OUTCOME_ALLOW;
        query.pinned = true;
        if (passes(view, &query))
            return false;
    }
    return any;
}

bool choice_takes(struct fast *fast, struct lodger *lodger, const struct endpoint *to)
{
    struct view *view = sandbox_view(lodger->sandbox);
    struct query query = sandbox_query(lodger->sandbox, to, PROTO_TCP);
    bool takes = view && lodger->watched < WATCHED_MAX && !stack_has_upstream(view->stack) &&
                 !is_shunned(fast, lodger, &query) && !has_flowtables(fast, query.now) &&
                 suits(lodger->sandbox, view, query);

    view_unref(view);
    return takes;
}
