/* Turns an HTTP/2 header block into HTTP/1 text. No field can add a line or a word to it. */
#include "http/syntax.h"
#include "proxy/inspect/h2.h"

#define FIELD_OVERHEAD 32 /* as SETTINGS_MAX_HEADER_LIST_SIZE counts */

static const char *const PSEUDO_NAMES[PSEUDO_COUNT] = {":method", ":scheme", ":authority", ":path",
                                                       ":status"};

void h2_begin_block(struct h2 *h2)
{
    for (size_t i = 0; i < PSEUDO_COUNT; i++)
        fifo_empty(&h2->pseudo[i]);
    fifo_empty(&h2->cookies);
    fifo_empty(&h2->lines);
    h2->size = 0;
    h2->fault = NULL;
}

static void add_pseudo(struct h2 *h2, struct span name, struct span value)
{
    struct span before, after;

    if (span_split(value, ' ', &before, &after) || span_split(value, '\t', &before, &after))
        h2->fault = "a pseudo-header holds a space";
    for (size_t i = 0; i < PSEUDO_COUNT; i++)
        if (span_is(name, PSEUDO_NAMES[i]))
            fifo_put(&h2->pseudo[i], value);
}

static void add_line(struct fifo *text, struct span name, struct span value)
{
    fifo_put(text, name);
    fifo_str(text, ": ");
    fifo_put(text, value);
    fifo_str(text, "\r\n");
}

static void add_header(struct h2 *h2, struct span name, struct span value)
{
    struct span authority = fifo_span(&h2->pseudo[PSEUDO_AUTHORITY]), token;
    struct cursor in = cursor_of(name);

    if (!http_read_token(&in, &token) || !cursor_done(&in)) {
        h2->fault = "a header's name is not a token";
    } else if (HTTP_NAME_IS(name, "cookie")) {
        fifo_str(&h2->cookies, h2->cookies.len ? "; " : "");
        fifo_put(&h2->cookies, value);
    } else if (!HTTP_NAME_IS(name, "host") || !authority.len) {
        add_line(&h2->lines, name, value);
    } else if (!span_equal(value, authority)) {
        h2->fault = "Host and :authority differ";
    }
}

bool h2_add_field(struct h2 *h2, struct span name, struct span value)
{
    h2->size += name.len + value.len + FIELD_OVERHEAD;
    if (h2_block_is_too_large(h2))
        h2->fault = "its headers are larger than 64 KiB";
    else if (!http_is_value(value))
        h2->fault = "a header holds a control byte";
    else if (span_starts(name, ":"))
        add_pseudo(h2, name, value);
    else
        add_header(h2, name, value);
    return h2->size <= 2 * HTTP_HEAD_MAX;
}

/* Ends the text with the block's lines, and forgets the block. */
static const char *finish(struct h2 *h2)
{
    const char *fault = h2->fault;
    bool failed = h2->cookies.failed || h2->lines.failed;

    fifo_put(&h2->text, fifo_span(&h2->lines));
    if (h2->cookies.len)
        add_line(&h2->text, span_str("cookie"), fifo_span(&h2->cookies));
    fifo_str(&h2->text, "\r\n");
    for (size_t i = 0; i < PSEUDO_COUNT; i++)
        failed |= h2->pseudo[i].failed;
    h2_begin_block(h2);
    return failed || h2->text.failed ? "weir has run out of memory" : fault;
}

const char *h2_request_text(struct h2 *h2)
{
    struct span method = fifo_span(&h2->pseudo[PSEUDO_METHOD]);
    struct span authority = fifo_span(&h2->pseudo[PSEUDO_AUTHORITY]);
    struct span path = fifo_span(&h2->pseudo[PSEUDO_PATH]);
    bool connects = span_is(method, "CONNECT");

    if (!connects && !h2->fault && !span_is(fifo_span(&h2->pseudo[PSEUDO_SCHEME]), "https"))
        h2->fault = ":scheme is not https";
    if (!connects && !h2->fault && !span_starts(path, "/") && !span_is(path, "*"))
        h2->fault = ":path is not a path";
    fifo_empty(&h2->text);
    fifo_put(&h2->text, method);
    fifo_str(&h2->text, " ");
    fifo_put(&h2->text, connects ? authority : path);
    fifo_str(&h2->text, " HTTP/1.1\r\n");
    if (authority.len)
        add_line(&h2->text, span_str("host"), authority);
    return finish(h2);
}

const char *h2_response_text(struct h2 *h2)
{
    fifo_empty(&h2->text);
    fifo_str(&h2->text, "HTTP/1.1 ");
    fifo_put(&h2->text, fifo_span(&h2->pseudo[PSEUDO_STATUS]));
    fifo_str(&h2->text, "\r\n");
    return finish(h2);
}

const char *h2_take_trailers(struct h2 *h2, struct body *body)
{
    fifo_empty(&h2->text);

    const char *why = finish(h2);
    struct cursor in = cursor_of(fifo_span(&h2->text));
    struct span line;

    while (!why && http_read_line(&in, &line) && line.len)
        if (!(why = http_check_trailer(line)) && !body_put_trailer(body, line))
            why = "its trailers are more than 256, or larger than 64 KiB";
    return why;
}
