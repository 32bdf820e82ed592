#include "http/authority.h"

#include "base/cursor.h"

static bool read_host(struct cursor *in, struct http_authority *out)
{
    struct span host, port;

    if (cursor_literal(in, "["))
        return cursor_until(in, ']', &host) && ip_parse(host, &out->ip) && out->ip.family == IP_V6;
    span_split(cursor_rest(in), ':', &host, &port);
    out->ip = (struct ip){0};
    return cursor_skip(in, host.len) &&
           (hostname_parse(host, &out->name) || ip_parse(host, &out->ip));
}

bool http_authority_parse(struct span text, struct http_authority *out)
{
    struct cursor in = cursor_of(text);
    uint64_t port = 0;

    if (!read_host(&in, out) || !(cursor_done(&in) || cursor_literal(&in, ":")))
        return false;
    out->has_port = !cursor_done(&in);
    if (out->has_port && !span_to_uint(cursor_rest(&in), UINT16_MAX, &port))
        return false;
    out->port = (uint16_t)port;
    return true;
}

bool http_same_host(const struct http_authority *a, const struct http_authority *b)
{
    return ip_equal(&a->ip, &b->ip) &&
           (a->ip.family != IP_NONE || hostname_equal(&a->name, &b->name));
}
