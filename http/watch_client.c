/* The client's direction. Nothing but body passes before its line, or its whole head,
 * is checked. */
#include "http/state.h"
#include "http/syntax.h"

#define CRLF_LEN 2

/* Finds the next line, without its CRLF. If there is none, `out` asks for more or refuses. */
static bool scan_line(struct http_scan *scan, struct span bytes, struct span *line,
                      struct step *out)
{
    struct span window = span_head(bytes, STEP_WINDOW);
    struct cursor in = cursor_of(span_skip(window, scan->at ? scan->at - 1 : 0));
    uint8_t previous = 0, c;

    if (scan->at && !cursor_u8(&in, &previous))
        previous = 0;
    for (; cursor_u8(&in, &c); previous = c) {
        out->why = http_check_byte(previous, c);
        if (out->why)
            return false;
        scan->at++;
        if (c == '\n') {
            *line = span_skip(span_head(window, scan->at - CRLF_LEN), scan->line);
            return true;
        }
    }
    if (window.len == STEP_WINDOW)
        out->why = "a request's head, chunk line or trailer is larger than 64 KiB";
    else
        out->kind = STEP_MORE;
    return false;
}

/* Passes what was scanned, and `body` bytes behind it. */
static void pass(struct http_watch *watch, uint64_t body, enum http_client_state next,
                 struct step *out)
{
    out->kind = STEP_PASS;
    out->count = watch->scan.at + body;
    watch->scan = (struct http_scan){0};
    watch->client_state = (uint8_t)next;
}

/* Goes back to the start of a refused line, so that the same bytes are refused again. */
static void refuse_line(struct http_scan *scan, const char *why, struct step *out)
{
    scan->at = scan->line;
    out->why = why;
}

/* A switch is asked for only on a quiet connection, where no other response can pass for
 * its own. */
static bool must_wait(const struct http_watch *watch)
{
    unsigned limit = watch->request.asks == HTTP_SWITCH_NONE ? HTTP_PIPELINE_MAX : 1;

    return follows_server(watch) && watch->unanswered >= limit;
}

static void judge_head(struct http_watch *watch, struct span bytes, struct step *out)
{
    struct span head = span_skip(span_head(bytes, watch->scan.at), watch->scan.head);

    out->why = http_parse_request(head, &watch->request, &out->name);
    if (out->why) {
        refuse_line(&watch->scan, out->why, out);
        return;
    }
    watch->client_state = CLIENT_HEAD_READ;
    if (must_wait(watch)) {
        out->kind = STEP_WAIT;
        return;
    }
    out->kind = STEP_JUDGE;
    out->count = watch->scan.at;
    out->has_name = out->name.len > 0;
    out->tunnel =
        watch->request.asks == HTTP_SWITCH_UPGRADE || watch->request.asks == HTTP_SWITCH_CONNECT;
}

static void read_head(struct http_watch *watch, struct span bytes, struct step *out)
{
    struct http_scan *scan = &watch->scan;
    struct span line;

    for (; scan_line(scan, bytes, &line, out); scan->line = scan->at) {
        bool first = scan->line == scan->head;
        const char *why = first && line.len ? http_check_request_line(line) : NULL;

        if (why) {
            refuse_line(scan, why, out);
            return;
        }
        if (line.len)
            continue;
        if (!first) {
            judge_head(watch, bytes, out);
            return;
        }
        /* Some clients end a body with an empty line, and no request need follow it. */
        if (watch->started) {
            pass(watch, 0, CLIENT_HEAD, out);
            return;
        }
        scan->head = scan->at;
    }
}

static void read_chunked(struct http_watch *watch, struct span bytes, struct step *out)
{
    enum http_client_state next = CLIENT_CHUNK_SIZE;
    const char *why = NULL;
    uint64_t size = 0;
    struct span line;

    if (watch->client_state == CLIENT_CHUNK_END && !span_is(bytes, "\r") &&
        !span_starts(bytes, "\r\n")) {
        out->why = "a chunk does not end where its size says";
        return;
    }
    if (!scan_line(&watch->scan, bytes, &line, out))
        return;
    if (watch->client_state == CLIENT_CHUNK_SIZE) {
        why = http_parse_chunk_line(line, &size);
        next = size ? CLIENT_CHUNK_END : CLIENT_TRAILER;
    } else if (watch->client_state == CLIENT_TRAILER) {
        why = line.len ? http_check_trailer(line) : NULL;
        next = line.len ? CLIENT_TRAILER : CLIENT_HEAD;
    }
    if (why)
        refuse_line(&watch->scan, why, out);
    else
        pass(watch, size, next, out);
}

void http_watch_client(struct http_watch *watch, struct span bytes, struct step *out)
{
    *out = (struct step){0};
    switch (watch->client_state) {
    case CLIENT_HEAD:
        if (watch->server_state == SERVER_SWITCHED)
            out->kind = STEP_OPEN;
        else if (watch->asked != HTTP_SWITCH_NONE && follows_server(watch))
            out->kind = STEP_WAIT;
        else
            read_head(watch, bytes, out);
        break;
    case CLIENT_HEAD_READ:
        if (must_wait(watch))
            out->kind = STEP_WAIT;
        else
            judge_head(watch, bytes, out);
        break;
    case CLIENT_BODY:
        pass(watch, watch->request.length, CLIENT_HEAD, out);
        break;
    default:
        read_chunked(watch, bytes, out);
    }
}

void http_watch_accept(struct http_watch *watch)
{
    const struct http_request *request = &watch->request;

    if (follows_server(watch)) {
        watch->head_requests |= (uint64_t)request->is_head << watch->unanswered++;
        watch->asked = request->asks;
    }
    watch->started = true;
    watch->scan = (struct http_scan){0};
    if (request->chunked)
        watch->client_state = CLIENT_CHUNK_SIZE;
    else
        watch->client_state = request->length ? CLIENT_BODY : CLIENT_HEAD;
}

enum http_turn http_watch_turn(const struct http_watch *watch)
{
    bool at_head = watch->client_state == CLIENT_HEAD || watch->client_state == CLIENT_HEAD_READ;

    if (!at_head || !follows_server(watch))
        return HTTP_TURN_NEVER;
    return watch->unanswered ? HTTP_TURN_LATER : HTTP_TURN_NOW;
}
