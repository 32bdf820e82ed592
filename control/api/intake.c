/* One request on a connection: screened, read by evhttp, and handed to its handler. */
#include "control/api/intake.h"

#include <netinet/tcp.h>

#include "base/clock.h"
#include "control/api/reply.h"
#include "control/api/routes.h"
#include "control/console/files.h"
#include "control/console/site.h"

#define IDLE_SECONDS 300
#define REMOTES_MAX 1024
#define READ_AHEAD_MAX (256U << 10)

static bool identify_remote(struct connection *conn, struct error *err)
{
    struct span scheme, secret = conn->head.api_key;

    if (!secret.len && !(span_split(conn->head.authorization, ' ', &scheme, &secret) &&
                         span_is_nocase(scheme, "Bearer")))
        return fail_status(&conn->request, 401, err, "Authorization must be \"Bearer TOKEN\"");
    return identify_token(&conn->request, conn->door->tls, secret, err);
}

static bool identify(struct connection *conn, struct error *err)
{
    struct request *request = &conn->request;
    struct api *api = request->api;
    const struct tls *tls = conn->door->tls;

    if (tls && !conn->head.authorization.len && !conn->head.api_key.len)
        return true;
    if (tls ? !identify_remote(conn, err)
            : !identify_peer(request, bufferevent_getfd(conn->io), err))
        return false;
    if (tls && conn->list != &api->remotes && api->remotes.count >= REMOTES_MAX)
        return fail_status(request, 429, err, "the limit of %d TLS connections is reached",
                           REMOTES_MAX);
    connection_enlist(conn, tls ? &api->remotes : &api->locals);
    return true;
}

static bool check_size(const struct api_route *route, uint64_t size, struct error *err)
{
    if (size && !route->body_max)
        return fail(err, ERROR_INVALID, "%s %s takes no body", route->method, route->path);
    return size <= route->body_max ||
           fail(err, ERROR_TOO_BIG, "the body is larger than the limit of %zu bytes",
                route->body_max);
}

/* A client that uses Nagle's algorithm holds its body back until its head is acknowledged. */
static void acknowledge(const struct connection *conn)
{
    setsockopt(bufferevent_getfd(conn->io), IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
}

static bool is_our_host(const struct http_authority *host, const void *context)
{
    const struct connection *conn = context;

    return tls_is_host(conn->door->tls, bufferevent_getfd(conn->io), host);
}

/* A client that is no browser may send any Host, as it may where there is no console. */
static bool screen_browser(struct connection *conn, struct error *err)
{
    const struct head *head = &conn->head;
    struct request *request = &conn->request;
    bool remote = conn->door->tls != NULL;

    if (remote && !request->api->config.console)
        return true;
    request->route = console_route(head->method, head->target, remote);
    return !remote || !(request->route || site_is_browser(head)) ||
           (site_check_host(head, is_our_host, conn, request, err) &&
            site_check_origin(head, "https://", request, err));
}

static bool admit(struct connection *conn, struct error *err)
{
    const struct head *head = &conn->head;

    if (!screen_browser(conn, err) || !identify(conn, err) ||
        (!conn->request.route && !route_request(&conn->request, head->method, head->target, err)) ||
        !check_size(conn->request.route, head->framing.chunked ? 1 : head->framing.length, err))
        return false;
    conn->received = evbuffer_get_length(conn->held) - head->len;
    if (conn->door->tls && conn->request.route->body_max)
        acknowledge(conn);
    connection_enter(conn, PHASE_BODY, BODY_SECONDS);
    conn->moving = true;

    bool moved = evbuffer_prepend_buffer(bufferevent_get_input(conn->io), conn->held) == 0;

    conn->moving = false;
    return moved || fail_memory(err);
}

static bool screen(struct connection *conn, struct error *err)
{
    bool was_idle = evbuffer_get_length(conn->held) == 0;

    if (evbuffer_add_buffer(conn->held, bufferevent_get_input(conn->io)) != 0)
        return fail_memory(err);

    size_t len = min_size(evbuffer_get_length(conn->held), HEAD_MAX);

    if (len == 0)
        return true;

    const uint8_t *bytes = evbuffer_pullup(conn->held, (ev_ssize_t)len);

    if (!(bytes || fail_memory(err)) ||
        !head_read(&conn->head, span_of(bytes, len), &conn->request, err))
        return false;
    if (conn->head.len)
        return admit(conn, err);
    if (was_idle && conn->list != &conn->door->api->strangers)
        connection_enter(conn, PHASE_HEAD, HEAD_SECONDS);
    return true;
}

void intake_start(struct connection *conn)
{
    struct api *api = conn->door->api;

    json_decref(conn->request.query);
    conn->request = (struct request){.api = api, .registry = api->config.registry};
    conn->has_asked = conn->head.len > 0;
    conn->idle_since = clock_now();
    conn->head = (struct head){0};
    connection_enter(conn, PHASE_HEAD, conn->list == &api->strangers ? HEAD_SECONDS : IDLE_SECONDS);
    if (!screen(conn, &conn->refusal))
        connection_refuse(conn);
}

/* Chunks take more bytes than the body in them, whose own size is checked when it is whole. */
static bool count_body(struct connection *conn, size_t added, struct error *err)
{
    const struct api_route *route = conn->request.route;

    conn->received += added;
    return conn->received <= 2 * route->body_max + READ_AHEAD_MAX ||
           check_size(route, conn->received, err);
}

static bool take_input(struct connection *conn, size_t added, struct error *err)
{
    if (conn->phase == PHASE_HEAD)
        return screen(conn, err);
    return conn->phase != PHASE_BODY || count_body(conn, added, err);
}

void intake_on_input(struct evbuffer *input, const struct evbuffer_cb_info *info, void *context)
{
    struct connection *conn = context;

    if (info->n_added == 0 || conn->moving)
        return;
    if (conn->phase >= PHASE_REFUSING || conn->closed)
        buffer_empty(input);
    else if (!take_input(conn, info->n_added, &conn->refusal))
        connection_refuse(conn);
}

void intake_on_output(struct evbuffer *output, const struct evbuffer_cb_info *info, void *context)
{
    static const char go_on[] = " 100 Continue";
    struct connection *conn = context;
    struct evbuffer_ptr start;

    if (info->n_added == 0 || conn->phase != PHASE_BODY ||
        (evbuffer_ptr_set(output, &start, info->orig_size, EVBUFFER_PTR_SET) == 0 &&
         evbuffer_search(output, go_on, strlen(go_on), &start).pos >= 0))
        return;
    evbuffer_unfreeze(output, 1);
    buffer_empty(output);
    error_set(&conn->refusal, ERROR_INVALID, "malformed request: %s",
              conn->head.framing.chunked ? "its chunked body is not valid"
                                         : "it is not valid HTTP");
    connection_refuse(conn);
}

static void on_answered(struct evhttp_request *http, void *conn)
{
    (void)http;
    intake_start(conn);
}

static struct connection *connection_of(const struct api *api, struct evhttp_request *request)
{
    struct evhttp_connection *http = evhttp_request_get_connection(request);

    return map_get(&api->connections, span_of(&http, sizeof(void *)));
}

static bool take_body(struct request *request, struct error *err)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(request->http);
    size_t len = evbuffer_get_length(body);

    if (!check_size(request->route, len, err))
        return false;
    request->body = len ? span_of(evbuffer_pullup(body, -1), len) : span_str("");
    return request->body.data || fail_memory(err);
}

void intake_on_request(struct evhttp_request *http, void *api)
{
    struct connection *conn = connection_of(api, http);
    struct error err;

    if (!conn || conn->phase != PHASE_BODY) {
        evhttp_connection_free(evhttp_request_get_connection(http));
        return;
    }
    connection_enter(conn, PHASE_ANSWER, BODY_SECONDS);
    bufferevent_disable(conn->io, EV_READ);
    evhttp_request_set_on_complete_cb(http, on_answered, conn);
    conn->request.http = http;

    uint64_t changes = conn->request.api->changes;

    if (take_body(&conn->request, &err) && conn->request.route->handle(&conn->request, &err))
        return;
    if (conn->request.api->changes != changes)
        error_prefix(&err, "the change is in force, but its answer could not be made");
    reply_problem(&conn->request, &err);
}
