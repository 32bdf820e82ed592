#include "control/api/reply.h"

#include "base/log.h"
#include "base/text.h"
#include "control/api/server.h"
#include "http/head.h"

void reply_send(struct request *request, unsigned status)
{
    if (request->api->paused)
        (void)!reply_header(request, "Connection", "close");
    request->api->answers[status]++;
    evhttp_send_reply(request->http, (int)status, http_reason_phrase(status), NULL);
}

bool reply_header(struct request *request, const char *name, const char *value)
{
    return evhttp_add_header(evhttp_request_get_output_headers(request->http), name, value) == 0;
}

struct evbuffer *reply_body(struct request *request, const char *type)
{
    return reply_header(request, "Content-Type", type) &&
                   reply_header(request, "X-Content-Type-Options", "nosniff") &&
                   reply_header(request, "Cache-Control", "no-store")
               ? evhttp_request_get_output_buffer(request->http)
               : NULL;
}

static bool write_json(struct evbuffer *out, const json_t *value)
{
    AUTO_FREE char *line = json_to_line(value);

    return out && line && evbuffer_add(out, line, strlen(line)) == 0 &&
           evbuffer_add(out, "\n", 1) == 0;
}

bool reply_json(struct request *request, unsigned status, json_t *value, struct error *err)
{
    bool ok = write_json(reply_body(request, "application/json"), value);

    json_decref(value);
    if (ok)
        reply_send(request, status);
    return ok || fail_memory(err);
}

static int compare_members(const void *a, const void *b, void *key)
{
    return strcmp(json_string_value(json_object_get(*(json_t *const *)a, key)),
                  json_string_value(json_object_get(*(json_t *const *)b, key)));
}

bool reply_list(struct request *request, const char *key, json_t *items, const char *by,
                struct error *err)
{
    size_t count = json_array_size(items);
    AUTO_FREE json_t **order = calloc(count + 1, sizeof(json_t *));
    AUTO_JSON json_t *sorted = json_array();
    bool ok = items && order;

    for (size_t i = 0; ok && i < count; i++)
        order[i] = json_array_get(items, i);
    if (ok)
        qsort_r(order, count, sizeof(json_t *), compare_members, (void *)by);
    for (size_t i = 0; ok && i < count; i++)
        ok = json_array_append(sorted, order[i]) == 0;
    json_decref(items);
    return reply_json(request, 200, ok ? json_pack("{s:O}", key, sorted) : NULL, err);
}

static const char *problem_type(const struct request *request)
{
    return request->for_e2b ? "application/json" : "application/problem+json";
}

static json_t *problem_of(struct request *request, const struct error *err)
{
    static const unsigned of_kind[] = {[ERROR_SYSTEM] = 500,
                                       [ERROR_INVALID] = 400,
                                       [ERROR_TOO_BIG] = 413,
                                       [ERROR_NOT_FOUND] = 404,
                                       [ERROR_CONFLICT] = 409};
    char detail[2 * sizeof(err->message)];

    if (!request->status)
        request->status = of_kind[err->kind];
    if (request->status == 500)
        log_line("a request to the API failed: %s", err->message);
    text_escape(span_str(err->message), detail, sizeof(detail));
    if (request->for_e2b)
        return json_pack("{s:i, s:s}", "code", (int)request->status, "message", detail);
    return json_pack("{s:s, s:s, s:i, s:s}", "type", "about:blank", "title",
                     http_reason_phrase(request->status), "status", (int)request->status, "detail",
                     detail);
}

void reply_problem(struct request *request, const struct error *err)
{
    AUTO_JSON json_t *problem = problem_of(request, err);
    struct evbuffer *begun = evhttp_request_get_output_buffer(request->http);

    evbuffer_drain(begun, evbuffer_get_length(begun));
    evhttp_clear_headers(evhttp_request_get_output_headers(request->http));
    write_json(reply_body(request, problem_type(request)),
               problem); /* or else the status must do */
    reply_send(request, request->status);
}

bool write_problem(struct request *request, const struct error *err, bool head_only,
                   struct evbuffer *out)
{
    AUTO_JSON json_t *problem = problem_of(request, err);
    AUTO_FREE char *line = json_to_line(problem);
    unsigned status = request->status;

    request->api->answers[status]++;
    return line &&
           evbuffer_add_printf(out,
                               "HTTP/1.1 %u %s\r\n"
                               "Content-Type: %s\r\n"
                               "Content-Length: %zu\r\n"
                               "Connection: close\r\n",
                               status, http_reason_phrase(status), problem_type(request),
                               strlen(line) + 1) > 0 &&
           (status != 401 || evbuffer_add_printf(out, "WWW-Authenticate: Bearer\r\n") > 0) &&
           (status != 405 || evbuffer_add_printf(out, "Allow: %s\r\n", request->allow) > 0) &&
           evbuffer_add(out, "\r\n", 2) == 0 &&
           (head_only || evbuffer_add_printf(out, "%s\n", line) > 0);
}
