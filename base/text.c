#include "base/text.h"

#include <stdio.h>

static bool is_harmless(uint32_t code)
{
    return code >= 0x20 && !(code >= 0x7f && code <= 0x9f) && code != 0x061c &&
           !(code >= 0x200b && code <= 0x200f) && !(code >= 0x2028 && code <= 0x202e) &&
           !(code >= 0x2060 && code <= 0x206f) && code != 0xfeff;
}

bool cursor_utf8(struct cursor *c, uint32_t *out)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    struct cursor ahead = *c;
    uint8_t byte;

    if (!cursor_u8(&ahead, &byte) || (byte >= 0x80 && byte < 0xc0) || byte >= 0xf8)
        return false;
    size_t len = 1 + (byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);
    uint32_t code = len == 1 ? byte : byte & (0x7fU >> len);

    for (size_t i = 1; i < len; i++) {
        if (!cursor_u8(&ahead, &byte) || (byte & 0xc0) != 0x80)
            return false;
        code = code << 6 | (byte & 0x3f);
    }
    if (code < smallest[len] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return false;
    *c = ahead;
    *out = code;
    return true;
}

/* The length of the harmless character that `in` starts with, or 0. */
static size_t harmless_length(struct span in)
{
    struct cursor c = cursor_of(in);
    uint32_t code;

    return cursor_utf8(&c, &code) && is_harmless(code) ? in.len - cursor_left(&c) : 0;
}

void text_escape(struct span in, char *out, size_t size)
{
    size_t used = 0;

    while (in.len) {
        if (in.data[0] >= ' ' && in.data[0] <= '~' && used + 1 + sizeof("...") <= size) {
            out[used++] = (char)in.data[0];
            in = span_skip(in, 1);
            continue;
        }

        size_t len = harmless_length(in);

        if (used + (len ? len : 4) + sizeof("...") > size) {
            memcpy(out + used, "...", sizeof("..."));
            return;
        }
        if (len)
            memcpy(out + used, in.data, len);
        else
            snprintf(out + used, 5, "\\x%02x", in.data[0]);
        used += len ? len : 4;
        in = span_skip(in, len ? len : 1);
    }
    out[used] = '\0';
}

struct quoted quoted(struct span in)
{
    struct quoted out;

    text_escape(in, out.text, sizeof(out.text));
    return out;
}
