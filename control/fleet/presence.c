#include "control/fleet/presence.h"

#include "base/clock.h"
#include "control/fleet/kv.h"

/* A host may not read its report, and so cannot see it deleted: by hand, or with the lease of a
 * daemon that it took over from. */
#define REWRITE_BEATS 6

void presence_doubt(struct presence *presence)
{
    free(presence->reported);
    presence->reported = NULL;
}

static json_t *lease_request(const struct presence *presence)
{
    return json_pack("{s:o}", "ID", kv_integer(presence->lease));
}

static bool take_lease(struct presence *presence, struct error *err)
{
    AUTO_JSON json_t *answer =
        etcd_call(presence->etcd, "lease/grant",
                  json_pack("{s:o}", "TTL", kv_integer(presence->settings->lease)), err);

    presence_doubt(presence);
    presence->lease = kv_number(answer, "ID");
    return answer && (presence->lease || fail(err, ERROR_SYSTEM, "etcd has granted no lease"));
}

/* For a lease that has ended, etcd answers with no time. */
static bool renew_lease(struct presence *presence, struct error *err)
{
    AUTO_JSON json_t *answer =
        etcd_call(presence->etcd, "lease/keepalive", lease_request(presence), err);

    return answer && (kv_number(answer, "TTL") || take_lease(presence, err));
}

static bool keep_lease(struct presence *presence, struct error *err)
{
    int64_t now = clock_now();

    if (presence->lease && now < presence->renew_at)
        return true;
    if (!(presence->lease ? renew_lease : take_lease)(presence, err))
        return false;
    presence->renew_at = now + fleet_beat_ms(presence->settings) / 2;
    return true;
}

static bool write_report(struct presence *presence, const char *text, struct error *err)
{
    if (presence->reported && strcmp(presence->reported, text) == 0 &&
        clock_now() < presence->rewrite_at)
        return true;
    presence->rewrite_at = clock_now() + REWRITE_BEATS * fleet_beat_ms(presence->settings);

    AUTO_JSON json_t *answer = etcd_call(
        presence->etcd, "kv/put", kv_put(presence->key.text, span_str(text), presence->lease), err);

    presence_doubt(presence);
    if (answer)
        presence->reported = strdup(text);
    else
        presence->renew_at = 0; /* it may be the lease that has gone */
    return answer != NULL;
}

bool presence_report(struct presence *presence, json_t *report, struct error *err)
{
    AUTO_FREE char *text = json_to_line(report);

    json_decref(report);
    return ((text || fail_memory(err)) && keep_lease(presence, err) &&
            write_report(presence, text, err)) ||
           fail_within(err, "cannot report");
}

void presence_end(struct presence *presence)
{
    if (presence->lease)
        etcd_last_call(presence->etcd, "lease/revoke", lease_request(presence));
    presence_doubt(presence);
}
