/* The small pieces of HTTP's grammar that requests and responses share. */
#pragma once

#include "base/cursor.h"

/* The largest body or chunk: far enough from overflow to add a head's length. */
#define HTTP_LENGTH_MAX (UINT64_C(1) << 62)

bool http_is_tchar(uint8_t c);

/* Compares a header's name with a string literal; most differ in length. */
#define HTTP_NAME_IS(name, literal)                                                                \
    ((name).len == sizeof(literal) - 1 && span_is_nocase(name, literal))

/* Why a byte cannot follow `previous` in a request, outside its body; or NULL. */
static inline const char *http_check_byte(uint8_t previous, uint8_t c)
{
    if (previous == '\r')
        return c == '\n' ? NULL : "a CR is not followed by LF";
    if (c == '\n')
        return "a line ends in LF without CR";
    if ((c < ' ' && c != '\t' && c != '\r') || c == 0x7f)
        return "the request has a control byte outside its body";
    return NULL;
}

MUST_USE const char *http_check_bytes(struct span lines);

/* Whether it holds no control byte but tabs. */
bool http_is_value(struct span value);

/* Consumes a token; false if none comes next. */
MUST_USE bool http_read_token(struct cursor *in, struct span *out);

void http_skip_blanks(struct cursor *in);

/* Consumes a line, which is given without its LF or CRLF. */
MUST_USE bool http_read_line(struct cursor *in, struct span *out);

/* Splits "name: value". False unless the name is a token and the colon follows at once. */
MUST_USE bool http_split_field(struct span line, struct span *name, struct span *value);

/* Consumes the hexadecimal size that starts a chunk. */
MUST_USE bool http_read_chunk_size(struct cursor *in, uint64_t *out);
