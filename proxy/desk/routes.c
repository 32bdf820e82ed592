#include <stdio.h>

#include "base/clock.h"
#include "policy/desk.h"
#include "proxy/desk/visit.h"

static const struct rate VISITS = {.per_second = 20, .burst = 200};
static const struct rate PETITIONS = {.per_second = 1, .burst = 40};

static bool within(struct sandbox *sandbox, struct bucket *bucket, struct rate rate)
{
    pthread_mutex_lock(&sandbox->lock);
    bool ok = bucket_take(bucket, rate, clock_now());

    pthread_mutex_unlock(&sandbox->lock);
    return ok;
}

/* An approval is old news once its grant has ended or was revoked. */
static void answer_with_ask(struct visit *visit, json_t *ask)
{
    struct view *view = sandbox_view(visit->sandbox);
    const char *grant = page_word(ask, "grant");

    if (*grant)
        json_object_set_new(ask, "in_force", json_boolean(view && view_grant(view, grant)));
    view_unref(view);
    visit_answer(visit, page_ask(ask));
}

static void on_petition_done(struct task *task)
{
    static const unsigned of_kind[] = {[ERROR_SYSTEM] = 500,
                                       [ERROR_INVALID] = 400,
                                       [ERROR_TOO_BIG] = 413,
                                       [ERROR_NOT_FOUND] = 404,
                                       [ERROR_CONFLICT] = 403};
    struct visit *visit = CONTAINER_OF(task, struct visit, petition.done);
    const struct petition *petition = &visit->petition;

    if (petition->result == PETITION_GRANTED) {
        visit_answer(visit, page_granted(petition->answer));
    } else if (petition->result == PETITION_ASKED) {
        answer_with_ask(visit, petition->answer);
    } else {
        json_decref(petition->answer);
        visit_answer(
            visit,
            page_problem(petition->result == PETITION_BUSY ? 429 : of_kind[petition->err.kind],
                         petition->err.message));
    }
}

static void post_grants(struct visit *visit, const struct view *view)
{
    struct petition *petition = &visit->petition;

    (void)view;
    if (visit->inquiry.from_page) {
        visit_answer(visit, page_problem(403, "a web page cannot ask for access: send the request "
                                              "with no Origin or Referer, as curl does"));
        return;
    }
    if (!within(visit->sandbox, &visit->sandbox->petitions, PETITIONS)) {
        visit_answer(visit, page_problem(429, "you are asking too often: wait 5 seconds"));
        return;
    }
    visit->phase = VISIT_PETITIONING;
    petition->sandbox = visit->sandbox;
    petition->body = span_of(visit->inquiry.body, visit->inquiry.body_len);
    petition->home = visit->loop;
    petition->done.run = on_petition_done;
    petition_submit(petition);
}

static void look_at_ask(struct visit *visit, uint64_t seconds)
{
    bool waiting, wait = seconds && timer_start(visit->timer, (int64_t)seconds * 1000);
    json_t *ask = ask_look(visit->sandbox, &visit->watch, wait, &waiting);

    if (!waiting) {
        answer_with_ask(visit, ask);
        return;
    }
    json_decref(ask);
    visit->phase = VISIT_WATCHING;
}

static void on_woken(struct task *task)
{
    look_at_ask(CONTAINER_OF(task, struct visit, watch.wake), 0);
}

static void get_request(struct visit *visit, const struct view *view)
{
    struct span id = span_skip(visit->inquiry.path, strlen("/requests/")), wait;
    struct ask_watch *watch = &visit->watch;
    uint64_t seconds = DESK_WAIT_S;

    (void)view;
    watch->home = visit->loop;
    watch->wake.run = on_woken;
    if (inquiry_parameter(&visit->inquiry, "wait", &wait) &&
        !span_to_uint(wait, DESK_WAIT_MAX_S, &seconds))
        visit_answer(visit, page_problem(400, "wait must be a number of seconds, up to 300"));
    else if (!span_to_str(id, watch->id.text, sizeof(watch->id.text)))
        visit_answer(visit, page_ask(NULL));
    else
        look_at_ask(visit, seconds);
}

static void get_overview(struct visit *visit, const struct view *view)
{
    visit_answer(visit, page_overview(visit->sandbox, view));
}

static void get_denials(struct visit *visit, const struct view *view)
{
    visit_answer(visit, page_denials(visit->sandbox, view));
}

static const struct desk_route {
    const char *method, *path;
    bool takes_id;
    void (*handle)(struct visit *visit, const struct view *view);
} ROUTES[] = {
    {"GET", "/", false, get_overview},
    {"GET", "/denials", false, get_denials},
    {"POST", "/grants", false, post_grants},
    {"GET", "/requests/", true, get_request},
};

static const struct desk_route *route_at(struct span path)
{
    for (size_t i = 0; i < ARRAY_LEN(ROUTES); i++)
        if ((ROUTES[i].takes_id ? span_starts : span_is)(path, ROUTES[i].path))
            return &ROUTES[i];
    return NULL;
}

static void log_visit(struct sandbox *sandbox, const struct view *view)
{
    static const struct hostname name = {sizeof(DESK_NAME) - 1, DESK_NAME};
    struct audit_event event = {.kind = EVENT_HTTP,
                                .verdict.outcome = OUTCOME_ALLOW,
                                .flow = {.name = &name, .port = DESK_PORT},
                                .service = true};

    sandbox_emit(sandbox, view, &event);
}

static void dispatch(struct visit *visit, const struct view *view)
{
    const struct inquiry *inquiry = &visit->inquiry;
    const struct desk_route *route = route_at(inquiry->path);
    struct span method = inquiry->watch.request.is_head ? span_str("GET") : inquiry->method;

    log_visit(visit->sandbox, view);
    if (inquiry->foreign_host) {
        visit_answer(visit, page_problem(421, "this is only " DESK_URL));
    } else if (!route) {
        visit_answer(visit, page_problem(404, "there is no such page: see " DESK_URL));
    } else if (!span_is(method, route->method)) {
        struct page page = page_problem(405, "this page does not take that method: see " DESK_URL);

        snprintf(page.header, sizeof(page.header), "Allow: %s\r\n", route->method);
        visit_answer(visit, page);
    } else {
        route->handle(visit, view);
    }
}

void visit_route(struct visit *visit)
{
    struct view *view = sandbox_view(visit->sandbox);

    if (!view)
        visit_answer(visit, page_problem(404, "this sandbox is detached"));
    else if (!within(visit->sandbox, &visit->sandbox->visits, VISITS))
        visit_answer(visit, page_problem(429, "too many requests: wait 5 seconds"));
    else
        dispatch(visit, view);
    view_unref(view);
}
