#include "base/clock.h"
#include "http/watch.h"
#include "policy/request.h"
#include "proxy/fast/internal.h"

static struct audit_event event_of(const struct passage *passage, const struct hostname *name)
{
    struct audit_event event = {
        .kind = EVENT_TLS,
        .via = VIA_FAST,
        .flow = sandbox_query(passage->lodger->sandbox, &passage->course.server, PROTO_TCP),
    };

    event.flow.name = name;
    return event;
}

static const struct hostname *name_of(const struct passage *passage)
{
    return passage->named ? &passage->entry->name : NULL;
}

struct verdict name_verdict(const struct passage *passage, const struct view *view)
{
    if (!view)
        return refusal(CODE_NO_RULE, "the sandbox was detached");

    struct query query = event_of(passage, name_of(passage)).flow;
    struct verdict verdict = policy_decide(view->stack, &query);

    return verdict_passes(&verdict) && policy_inspects(view->stack, &query)
               ? refusal(CODE_DENY_RULE, "a request rule now applies, and it was not decrypted")
               : verdict;
}

void name_log_end(struct passage *passage, const struct verdict *cut, const char *error)
{
    if (!passage->logged)
        return;

    struct view *view = sandbox_view(passage->lodger->sandbox);
    struct audit_event event = event_of(passage, name_of(passage));
    const struct watch *watch = passage->watch;
    const uint32_t *starts = passage->entry->starts;

    event.verdict = cut ? *cut : name_verdict(passage, view);
    event.cut = cut != NULL;
    event.end = true;
    event.error = error;
    event.bytes_out = watch ? watch->handshake.released
                            : closing_count(&passage->closing, OUTWARD, starts[OUTWARD],
                                            passage->estimates[OUTWARD]);
    event.bytes_in = watch ? watch->handshake.heard
                           : closing_count(&passage->closing, INWARD, starts[INWARD],
                                           passage->estimates[INWARD]);
    passage->logged = false;
    sandbox_emit(passage->lodger->sandbox, view, &event);
    view_unref(view);
}

static enum naming_result deny(struct passage *passage, const struct view *view,
                               struct audit_event *event)
{
    sandbox_emit(passage->lodger->sandbox, view, event);
    if (event->kind == EVENT_TLS)
        watch_refuse(passage, view);
    else
        watch_reset(passage);
    return NAMING_ENDED;
}

void name_refuse(struct passage *passage, enum deny_code code, const char *reason)
{
    struct view *view = sandbox_view(passage->lodger->sandbox);
    struct audit_event event = event_of(passage, name_of(passage));

    event.verdict = refusal(code, reason);
    deny(passage, view, &event);
    view_unref(view);
}

void name_divert(struct passage *passage, const char *why)
{
    struct view *view = sandbox_view(passage->lodger->sandbox);
    struct audit_event event = event_of(passage, name_of(passage));

    event.verdict.outcome = OUTCOME_ALLOW;
    event.error = why;
    if (passage->logged)
        name_log_end(passage, NULL, why);
    else
        sandbox_emit(passage->lodger->sandbox, view, &event);
    view_unref(view);
    choice_shun(passage);
    watch_reset(passage);
}

static enum naming_result divert(struct passage *passage)
{
    name_divert(passage, "it was reset, and the next connection to this address goes to the proxy");
    return NAMING_ENDED;
}

static bool leads_here(const struct passage *passage, const struct view *view,
                       const struct dns_result *result)
{
    const struct ip *here = &passage->course.server.ip;
    struct ip address;

    if (!result || judge_chain(view, result->answer).outcome == OUTCOME_DENY)
        return false;
    for (size_t i = 0; i < result->answer->record_count; i++)
        if (dns_answer_address(result->answer, i, &address) && ip_equal(&address, here))
            return sandbox_pin(passage->lodger->sandbox, here, name_of(passage));
    return false;
}

/* `known` says that the name leads to the connection's address. */
static enum naming_result conclude(struct passage *passage, const struct view *view, bool known)
{
    struct audit_event event = event_of(passage, name_of(passage));

    event.verdict = policy_decide(view->stack, &event.flow);
    if (!verdict_passes(&event.verdict))
        return deny(passage, view, &event);
    if (!known || stack_has_upstream(view->stack) || policy_inspects(view->stack, &event.flow))
        return divert(passage);
    passage->leased = event.verdict.grant != NULL;
    passage->logged = true;
    sandbox_emit(passage->lodger->sandbox, view, &event);
    return NAMING_PASSES;
}

static void on_result(struct waiter *waiter, struct dns_result *result)
{
    struct passage *passage = CONTAINER_OF(waiter, struct name_lookup, waiter)->passage;
    struct view *view = sandbox_view(passage->lodger->sandbox);

    if (!view)
        watch_reset(passage);
    else if (conclude(passage, view, leads_here(passage, view, result)) == NAMING_PASSES)
        watch_resume(passage);
    view_unref(view);
}

/* The sandbox has resolved another name to this address; this one may well be there too. */
static enum naming_result look_up(struct passage *passage, const struct view *view)
{
    bool v4 = passage->course.server.ip.family == IP_V4;
    struct question question = {v4 ? DNS_TYPE_A : DNS_TYPE_AAAA, passage->entry->name};
    struct name_lookup *lookup = &passage->watch->lookup;
    struct verdict verdict = name_verdict(passage, view);
    struct dns_result *result = NULL;

    *lookup = (struct name_lookup){.waiter.done = on_result, .passage = passage};
    if (verdict_passes(&verdict) &&
        policy_resolve(view->stack, &question.name, clock_now()).outcome != OUTCOME_DENY &&
        resolve(passage->fast->config.dns->resolver, passage->lodger->sandbox, &question,
                &lookup->waiter, &result) == RESOLVE_WAITING)
        return NAMING_WAITS;

    bool known = leads_here(passage, view, result);

    dns_result_unref(result);
    return conclude(passage, view, known);
}

static enum naming_result judge_nameless(struct passage *passage, const struct view *view,
                                         bool is_tls)
{
    const struct handshake *handshake = &passage->watch->handshake;
    struct audit_event event = event_of(passage, NULL);
    struct hostname pinned;
    uint32_t scanned = 0;

    if (!is_tls && http_sniff(span_of(handshake->bytes, handshake->filled), &scanned) != SNIFF_NO)
        return divert(passage);
    event.kind = is_tls ? EVENT_TLS : EVENT_TCP;
    event.verdict = sandbox_judge_nameless(passage->lodger->sandbox, view, &event.flow, &pinned);
    return verdict_passes(&event.verdict) ? divert(passage) : deny(passage, view, &event);
}

static enum naming_result judge_second(struct passage *passage, const struct view *view,
                                       const struct step *hello)
{
    if (hello->has_name && hostname_equal(&hello->name, name_of(passage)))
        return NAMING_PASSES;

    struct audit_event event = event_of(passage, hello->has_name ? &hello->name : NULL);

    event.verdict = policy_decide(view->stack, &event.flow);
    if (verdict_passes(&event.verdict))
        event.verdict = refusal(CODE_MALFORMED, "its second hello names another host");
    return deny(passage, view, &event);
}

static enum naming_result judge_with(struct passage *passage, const struct view *view,
                                     const struct step *hello)
{
    if (hello && passage->named)
        return passage->watch->lookup.waiter.waiting ? NAMING_WAITS
                                                     : judge_second(passage, view, hello);
    if (!hello || !hello->has_name)
        return judge_nameless(passage, view, hello != NULL);
    passage->entry->name = hello->name;
    passage->named = true;
    return sandbox_is_pinned(passage->lodger->sandbox, &passage->course.server.ip, &hello->name)
               ? conclude(passage, view, true)
               : look_up(passage, view);
}

enum naming_result name_judge(struct passage *passage, const struct step *hello)
{
    struct view *view = sandbox_view(passage->lodger->sandbox);
    enum naming_result result = view ? judge_with(passage, view, hello) : NAMING_ENDED;

    if (!view)
        watch_reset(passage);
    view_unref(view);
    return result;
}
