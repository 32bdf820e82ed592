#include "http/body.h"

#include "http/request.h"
#include "http/syntax.h"

enum state {
    UNBOUNDED,
    COUNTED,
    CHUNK_SIZE,
    CHUNK_DATA,
    CHUNK_END,
    TRAILERS,
};

struct http_body http_body_of(enum http_framing framing, uint64_t length, bool strict)
{
    if (framing == HTTP_FRAMING_LENGTH)
        return (struct http_body){.state = COUNTED, .left = length, .strict = strict};
    return (struct http_body){.state = framing == HTTP_FRAMING_CHUNKED ? CHUNK_SIZE : UNBOUNDED,
                              .strict = strict};
}

bool http_body_ends_with_connection(const struct http_body *body)
{
    return body->state == UNBOUNDED;
}

static enum http_piece read_data(struct http_body *body, struct cursor *in, struct span *out)
{
    bool bounded = body->state != UNBOUNDED;
    size_t count = bounded && body->left < cursor_left(in) ? (size_t)body->left : cursor_left(in);

    if (bounded && !body->left)
        return HTTP_PIECE_END;
    if (!count || !cursor_take(in, count, out))
        return HTTP_PIECE_MORE;
    body->left -= bounded ? count : 0;
    if (body->state == CHUNK_DATA && !body->left)
        body->state = CHUNK_END;
    return HTTP_PIECE_DATA;
}

/* False if there is no whole line yet, or else with `why` set. */
static bool read_line(const struct http_body *body, struct cursor *in, struct span *line,
                      const char **why)
{
    struct span window = span_head(cursor_rest(in), HTTP_LINE_MAX);
    struct cursor ahead = cursor_of(window);
    bool whole = http_read_line(&ahead, line);
    struct span raw = whole ? span_head(window, window.len - cursor_left(&ahead)) : window;

    if (body->state == CHUNK_END && (whole ? line->len > 0 : raw.len && !span_is(raw, "\r")))
        *why = "a chunk does not end where its size says";
    else if (!whole && window.len == HTTP_LINE_MAX)
        *why = "a chunk line or a trailer is larger than 16 KiB";
    else if (body->strict)
        *why = http_check_bytes(raw);
    else if (whole && !http_is_value(*line))
        *why = "a chunk line or a trailer holds a control byte";
    return whole && !*why && cursor_skip(in, raw.len);
}

enum http_piece http_body_next(struct http_body *body, struct cursor *in, struct span *out,
                               const char **why)
{
    *why = NULL;
    while (body->state == CHUNK_SIZE || body->state == CHUNK_END || body->state == TRAILERS) {
        if (!read_line(body, in, out, why))
            return *why ? HTTP_PIECE_BAD : HTTP_PIECE_MORE;
        if (body->state == CHUNK_END) {
            body->state = CHUNK_SIZE;
        } else if (body->state == CHUNK_SIZE) {
            if ((*why = http_parse_chunk_line(body->strict ? *out : span_trim(*out), &body->left)))
                return HTTP_PIECE_BAD;
            body->state = body->left ? CHUNK_DATA : TRAILERS;
        } else if (out->len) {
            return (*why = http_check_trailer(*out)) ? HTTP_PIECE_BAD : HTTP_PIECE_TRAILER;
        } else {
            body->state = COUNTED;
        }
    }
    return read_data(body, in, out);
}
