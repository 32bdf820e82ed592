#include "http/syntax.h"

#define CHUNK_DIGITS_MAX 16

bool http_is_tchar(uint8_t c)
{
    uint8_t lower = ascii_lower(c);

    return (lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9') ||
           (c != '\0' && strchr("-!#$%&'*+.^_`|~", c));
}

const char *http_check_bytes(struct span lines)
{
    const char *why = NULL;

    for (size_t i = 0; i < lines.len && !why; i++)
        why = http_check_byte(i ? lines.data[i - 1] : 0, lines.data[i]);
    return why;
}

bool http_is_value(struct span value)
{
    for (size_t i = 0; i < value.len; i++)
        if ((value.data[i] < ' ' && value.data[i] != '\t') || value.data[i] == 0x7f)
            return false;
    return true;
}

bool http_read_token(struct cursor *in, struct span *out)
{
    struct cursor ahead = *in;
    size_t len = 0;
    uint8_t c;

    while (cursor_u8(&ahead, &c) && http_is_tchar(c))
        len++;
    return len > 0 && cursor_take(in, len, out);
}

void http_skip_blanks(struct cursor *in)
{
    while (cursor_literal(in, " ") || cursor_literal(in, "\t"))
        continue;
}

bool http_read_line(struct cursor *in, struct span *out)
{
    if (!cursor_until(in, '\n', out))
        return false;
    if (span_ends(*out, "\r"))
        out->len--;
    return true;
}

bool http_split_field(struct span line, struct span *name, struct span *value)
{
    struct cursor in = cursor_of(line);

    if (!http_read_token(&in, name) || !cursor_literal(&in, ":"))
        return false;
    *value = span_trim(cursor_rest(&in));
    return true;
}

static int hex_value(uint8_t c)
{
    c = ascii_lower(c);
    if (c >= '0' && c <= '9')
        return c - '0';
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

bool http_read_chunk_size(struct cursor *in, uint64_t *out)
{
    size_t digits = 0;
    uint8_t c;

    *out = 0;
    while (cursor_peek(in, &c) && hex_value(c) >= 0 && cursor_skip(in, 1)) {
        *out = *out << 4 | (uint64_t)hex_value(c);
        digits++;
    }
    return digits > 0 && digits <= CHUNK_DIGITS_MAX && *out <= HTTP_LENGTH_MAX;
}
