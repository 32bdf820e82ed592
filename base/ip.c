#include "base/ip.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/writer.h"

const struct prefix IP_WRAPPERS[IP_WRAPPER_COUNT] = {
    {{IP_V6, {[10] = 0xff, [11] = 0xff}}, 96},
    {{IP_V6, {0x00, 0x64, 0xff, 0x9b}}, 96},
    {{IP_V6, {0x20, 0x02}}, 16},
};

struct ip ip_from_bytes(enum ip_family family, const void *bytes)
{
    struct ip ip = {.family = (uint8_t)family};

    memcpy(ip.bytes, bytes, ip_size(&ip));
    return ip;
}

bool ip_parse(struct span text, struct ip *out)
{
    char copy[INET6_ADDRSTRLEN];

    if (!span_to_str(text, copy, sizeof(copy)))
        return false;

    struct ip ip = {.family = strchr(copy, ':') ? IP_V6 : IP_V4};

    if (inet_pton(ip.family == IP_V6 ? AF_INET6 : AF_INET, copy, ip.bytes) != 1)
        return false;
    *out = ip;
    return true;
}

struct ip_text ip_text(const struct ip *ip)
{
    struct ip_text out = {""};
    struct writer text = writer_of(out.text, sizeof(out.text) - 1);

    if (ip->family != IP_V4)
        inet_ntop(AF_INET6, ip->bytes, out.text, sizeof(out.text));
    /* Nearly every event has one of these, and inet_ntop() goes through printf(). */
    for (size_t i = 0; ip->family == IP_V4 && i < 4; i++) {
        writer_str(&text, i ? "." : "");
        writer_decimal(&text, ip->bytes[i]);
    }
    return out;
}

struct ip ip_unwrap(const struct ip *ip)
{
    for (size_t i = 0; i < IP_WRAPPER_COUNT; i++)
        if (prefix_contains(&IP_WRAPPERS[i], ip))
            return ip_from_bytes(IP_V4, &ip->bytes[IP_WRAPPERS[i].len / 8]);
    return *ip;
}

struct prefix prefix_wrap(const struct prefix *wrapper, const struct prefix *v4)
{
    struct prefix out = *wrapper;

    memcpy(&out.ip.bytes[wrapper->len / 8], v4->ip.bytes, 4);
    out.len += v4->len;
    return out;
}

struct prefix prefix_of(const struct ip *ip, unsigned len)
{
    struct prefix out = {{.family = ip->family}, (uint8_t)len};

    memcpy(out.ip.bytes, ip->bytes, len / 8);
    if (len % 8)
        out.ip.bytes[len / 8] = ip->bytes[len / 8] & (uint8_t)(0xff00 >> (len % 8));
    return out;
}

bool prefix_contains(const struct prefix *prefix, const struct ip *ip)
{
    unsigned whole = prefix->len / 8, odd = prefix->len % 8;

    if (prefix->ip.family != ip->family)
        return false;
    for (unsigned i = 0; i < whole; i++)
        if (prefix->ip.bytes[i] != ip->bytes[i])
            return false;
    return odd == 0 || (prefix->ip.bytes[whole] ^ ip->bytes[whole]) >> (8 - odd) == 0;
}

bool prefix_covers(const struct prefix *outer, const struct prefix *inner)
{
    return outer->len <= inner->len && prefix_contains(outer, &inner->ip);
}

struct ip_text prefix_text(const struct prefix *prefix)
{
    struct ip_text out = ip_text(&prefix->ip);
    size_t len = strlen(out.text);

    if (prefix->len != ip_bits(&prefix->ip))
        snprintf(out.text + len, sizeof(out.text) - len, "/%u", prefix->len);
    return out;
}

bool endpoint_parse(struct span text, struct endpoint *out)
{
    bool bracketed = span_starts(text, "[");
    struct span host, port;
    uint64_t number;

    *out = (struct endpoint){0};
    if (!span_split(span_skip(text, bracketed), bracketed ? ']' : ':', &host, &port) ||
        (bracketed && !span_starts(port, ":")) || !ip_parse(host, &out->ip) ||
        !span_to_uint(span_skip(port, bracketed), UINT16_MAX, &number))
        return false;
    out->port = (uint16_t)number;
    return bracketed == (out->ip.family == IP_V6);
}

struct ip_text endpoint_text(const struct endpoint *endpoint)
{
    struct ip_text out;

    snprintf(out.text, sizeof(out.text), endpoint->ip.family == IP_V6 ? "[%.45s]:%u" : "%.45s:%u",
             ip_text(&endpoint->ip).text, endpoint->port);
    return out;
}

bool endpoint_from_sockaddr(const struct sockaddr *address, struct endpoint *out)
{
    const struct sockaddr_in *v4 = (const void *)address;
    const struct sockaddr_in6 *v6 = (const void *)address;

    if (address->sa_family == AF_INET)
        *out = (struct endpoint){ip_from_bytes(IP_V4, &v4->sin_addr), 0, ntohs(v4->sin_port)};
    else if (address->sa_family == AF_INET6)
        *out = (struct endpoint){ip_from_bytes(IP_V6, &v6->sin6_addr), 0, ntohs(v6->sin6_port)};
    else
        return false;
    return true;
}

socklen_t endpoint_to_sockaddr(const struct endpoint *endpoint, union sockaddr_any *out)
{
    memset(out, 0, sizeof(*out));
    if (endpoint->ip.family == IP_V4) {
        out->v4.sin_family = AF_INET;
        out->v4.sin_port = htons(endpoint->port);
        memcpy(&out->v4.sin_addr, endpoint->ip.bytes, 4);
        return sizeof(out->v4);
    }
    out->v6.sin6_family = AF_INET6;
    out->v6.sin6_port = htons(endpoint->port);
    memcpy(&out->v6.sin6_addr, endpoint->ip.bytes, 16);
    return sizeof(out->v6);
}

const char *proto_name(enum proto proto)
{
    static const char *const names[PROTO_COUNT] = {"tcp", "udp", "icmp", "ip"};

    return names[proto];
}
