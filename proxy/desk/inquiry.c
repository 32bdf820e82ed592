#include "proxy/desk/inquiry.h"

#include "http/syntax.h"
#include "policy/desk.h"

bool inquiry_parameter(const struct inquiry *inquiry, const char *name, struct span *value)
{
    for (struct span rest = inquiry->query, pair, key; rest.len;) {
        span_split(rest, '&', &pair, &rest);
        span_split(pair, '=', &key, value);
        if (span_is(key, name))
            return true;
    }
    return false;
}

static void read_target(struct inquiry *inquiry, struct span target)
{
    struct span authority, rest, format;

    span_split(target, '?', &inquiry->path, &inquiry->query);
    if (span_starts(inquiry->path, "http://")) {
        target = span_skip(inquiry->path, strlen("http://"));
        inquiry->path = span_split(target, '/', &authority, &rest)
                            ? span_skip(target, authority.len)
                            : span_str("/");
    }
    inquiry->wants_json = inquiry_parameter(inquiry, "format", &format) && span_is(format, "json");
}

/* A browser puts Origin on every POST, and old ones at least Referer; a page can remove neither
 * the first nor Sec-Fetch-Site. */
static void read_field(struct inquiry *inquiry, struct span name, struct span value)
{
    struct span first, rest;

    inquiry->from_page |= span_is_nocase(name, "origin") || span_is_nocase(name, "referer") ||
                          (span_is_nocase(name, "sec-fetch-site") && !span_is(value, "none"));
    inquiry->expects_continue |=
        span_is_nocase(name, "expect") && span_is_nocase(value, "100-continue");
    span_split(value, ',', &first, &rest);
    span_split(first, ';', &first, &rest);
    inquiry->wants_json |=
        span_is_nocase(name, "accept") && span_is_nocase(span_trim(first), "application/json");
}

/* The watch has checked it. */
static void read_head(struct inquiry *inquiry, struct span head)
{
    struct cursor in = cursor_of(head);
    struct span line = {0}, target, name, value;

    while (http_read_line(&in, &line) && line.len == 0)
        continue;
    span_split(line, ' ', &inquiry->method, &line);
    span_split(line, ' ', &target, &line);
    read_target(inquiry, target);
    while (http_read_line(&in, &line) && http_split_field(line, &name, &value))
        read_field(inquiry, name, value);
}

/* A step within a chunked body is one line of framing, and any data behind it. */
static bool keep_body(struct inquiry *inquiry, struct span passed)
{
    struct span line;

    if (inquiry->watch.request.chunked)
        span_split(passed, '\n', &line, &passed);
    if (passed.len > INQUIRY_MAX_BODY - inquiry->body_len)
        return false;
    if (passed.len)
        memcpy(inquiry->body + inquiry->body_len, passed.data, passed.len);
    inquiry->body_len += passed.len;
    return true;
}

/* Gives INQUIRY_WHOLE for a whole step. */
static enum inquiry_status take_step(struct inquiry *inquiry, struct span rest)
{
    struct http_watch before = inquiry->watch;
    struct step step;

    http_watch_client(&inquiry->watch, rest, &step);
    inquiry->why = step.why;
    if (step.kind != STEP_JUDGE && step.kind != STEP_PASS)
        return step.kind == STEP_MORE ? INQUIRY_MORE : INQUIRY_MALFORMED;
    if (step.count > INQUIRY_MAX_BYTES - inquiry->at)
        return INQUIRY_TOO_BIG;
    if (step.count > rest.len) {
        inquiry->watch = before;
        return INQUIRY_MORE;
    }
    inquiry->at += step.count;
    if (step.kind == STEP_PASS)
        return keep_body(inquiry, span_head(rest, step.count)) ? INQUIRY_WHOLE : INQUIRY_TOO_BIG;
    read_head(inquiry, span_head(rest, step.count));
    inquiry->foreign_host = step.has_name && !desk_has_name(&step.name);
    http_watch_accept(&inquiry->watch);
    return inquiry->watch.request.length > INQUIRY_MAX_BODY ? INQUIRY_TOO_BIG : INQUIRY_WHOLE;
}

enum inquiry_status inquiry_read(struct inquiry *inquiry, struct span bytes)
{
    enum inquiry_status status = INQUIRY_WHOLE;

    while (status == INQUIRY_WHOLE &&
           (!inquiry->watch.started || http_watch_turn(&inquiry->watch) == HTTP_TURN_NEVER))
        status = inquiry->at < bytes.len ? take_step(inquiry, span_skip(bytes, inquiry->at))
                                         : INQUIRY_MORE;
    return status == INQUIRY_MORE && bytes.len >= INQUIRY_MAX_BYTES ? INQUIRY_TOO_BIG : status;
}
