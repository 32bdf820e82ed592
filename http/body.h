/* Takes the framing off an HTTP/1 body, a piece at a time. No I/O. */
#pragma once

#include "base/cursor.h"
#include "http/response.h"

/* The longest chunk line or trailer. */
#define HTTP_LINE_MAX 16384

struct http_body {
    uint64_t left; /* of the body, or of a chunk */
    uint8_t state;
    bool strict; /* it is a request's */
};

enum http_piece {
    HTTP_PIECE_BAD,
    HTTP_PIECE_MORE, /* too few bytes to tell */
    HTTP_PIECE_DATA,
    HTTP_PIECE_TRAILER, /* a valid line, without its end */
    HTTP_PIECE_END,
};

/* With HTTP_FRAMING_NONE all that follows is data. */
struct http_body http_body_of(enum http_framing framing, uint64_t length, bool strict);

bool http_body_ends_with_connection(const struct http_body *body);

/* Consumes the next piece, and the framing before it. With HTTP_PIECE_BAD, `why` is set. */
enum http_piece http_body_next(struct http_body *body, struct cursor *in, struct span *out,
                               const char **why);
