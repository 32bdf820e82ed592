#include "nft/segment.h"

#define IPV4_HEADER_SIZE 20
#define IPV6_HEADER_SIZE 40
#define TCP_HEADER_SIZE 20
#define CHECKSUM_AT 16
#define HOP_LIMIT 64
#define FRAGMENT_BITS 0x3fff
#define OPTION_ACCURATE_ECN_0 172
#define OPTION_ACCURATE_ECN_1 174

bool packet_read_addresses(struct cursor *in, enum ip_family family, struct endpoint *source,
                           struct endpoint *destination)
{
    size_t size = family == IP_V4 ? 4 : 16;
    struct span first, second;

    if (!cursor_take(in, size, &first) || !cursor_take(in, size, &second))
        return false;
    source->ip = ip_from_bytes(family, first.data);
    destination->ip = ip_from_bytes(family, second.data);
    return true;
}

/* An aggregate of more than 64 KiB states no length. */
static bool is_length(uint16_t stated, size_t size)
{
    return stated == size || (stated == 0 && size > UINT16_MAX);
}

static bool read_ipv4(struct cursor *in, uint8_t first, size_t size, struct segment *out)
{
    size_t header = (size_t)(first & 0xf) * 4;
    uint16_t length, fragment;
    uint8_t protocol;

    out->plain = header == IPV4_HEADER_SIZE;
    return header >= IPV4_HEADER_SIZE && cursor_skip(in, 1) && cursor_u16(in, &length) &&
           is_length(length, size) && cursor_skip(in, 2) && cursor_u16(in, &fragment) &&
           !(fragment & FRAGMENT_BITS) && cursor_u8(in, &out->hops) && cursor_u8(in, &protocol) &&
           protocol == IPPROTO_TCP && cursor_skip(in, 2) &&
           packet_read_addresses(in, IP_V4, &out->source, &out->destination) &&
           cursor_skip(in, header - IPV4_HEADER_SIZE);
}

static bool read_ipv6(struct cursor *in, size_t size, struct segment *out)
{
    uint16_t length;
    uint8_t protocol;

    out->plain = true;
    return cursor_skip(in, 3) && cursor_u16(in, &length) && cursor_u8(in, &protocol) &&
           protocol == IPPROTO_TCP && cursor_u8(in, &out->hops) &&
           packet_read_addresses(in, IP_V6, &out->source, &out->destination) &&
           is_length(length, size - IPV6_HEADER_SIZE);
}

static bool read_option(uint8_t kind, struct cursor value, struct segment *out)
{
    if (kind == TCPOPT_TIMESTAMP)
        return (out->has_stamps = cursor_u32(&value, &out->stamp) &&
                                  cursor_u32(&value, &out->echo) && cursor_done(&value));
    return kind == TCPOPT_MAXSEG || kind == TCPOPT_WINDOW || kind == TCPOPT_SACK_PERMITTED ||
           kind == TCPOPT_SACK || kind == OPTION_ACCURATE_ECN_0 || kind == OPTION_ACCURATE_ECN_1;
}

/* Returns whether all of them are plain. */
static bool read_options(struct cursor in, struct segment *out)
{
    uint8_t kind, size;
    struct span value;

    while (cursor_u8(&in, &kind) && kind != TCPOPT_EOL)
        if (kind != TCPOPT_NOP &&
            !(cursor_u8(&in, &size) && size >= 2 && cursor_take(&in, size - 2U, &value) &&
              read_option(kind, cursor_of(value), out)))
            return false;
    return true;
}

static bool read_tcp(struct cursor *in, struct segment *out)
{
    struct span options;
    uint8_t words;

    if (!cursor_u16(in, &out->source.port) || !cursor_u16(in, &out->destination.port) ||
        !cursor_u32(in, &out->seq) || !cursor_u32(in, &out->ack) || !cursor_u8(in, &words) ||
        !cursor_u8(in, &out->flags) || !cursor_u16(in, &out->window) || !cursor_skip(in, 4))
        return false;

    size_t header = (size_t)(words >> 4) * 4;

    if (header < TCP_HEADER_SIZE || !cursor_take(in, header - TCP_HEADER_SIZE, &options))
        return false;
    out->plain &= read_options(cursor_of(options), out);
    return true;
}

bool segment_parse(struct span bytes, size_t size, struct segment *out)
{
    struct cursor in = cursor_of(bytes);
    uint8_t first;

    *out = (struct segment){0};
    if (size < bytes.len || !cursor_u8(&in, &first) ||
        !(first >> 4 == 4 ? read_ipv4(&in, first, size, out)
                          : first >> 4 == 6 && read_ipv6(&in, size, out)) ||
        !read_tcp(&in, out))
        return false;
    out->payload = cursor_rest(&in);
    out->length = (uint32_t)(out->payload.len + (size - bytes.len));
    return true;
}

uint16_t internet_checksum(struct span bytes, uint32_t sum)
{
    struct cursor in = cursor_of(bytes);
    uint64_t total = sum;
    struct span piece;
    uint32_t word;
    uint8_t byte;

    while (cursor_take(&in, sizeof(word), &piece)) {
        memcpy(&word, piece.data, sizeof(word));
        total += ntohl(word);
    }
    for (unsigned shift = 24; cursor_u8(&in, &byte); shift -= 8)
        total += (uint32_t)byte << shift;
    while (total >> 16)
        total = (total & 0xffff) + (total >> 16);
    return (uint16_t)~total;
}

static uint32_t sum_of(const struct ip *ip)
{
    return (uint16_t)~internet_checksum(span_of(ip->bytes, ip_size(ip)), 0);
}

void segment_seal(uint8_t *packet, size_t size, const struct segment *segment)
{
    size_t at =
        segment->source.ip.family == IP_V4 ? (size_t)(packet[0] & 0xf) * 4 : IPV6_HEADER_SIZE;
    struct writer tcp = {.data = packet + at, .size = size - at, .len = size - at};
    uint32_t pseudo = sum_of(&segment->source.ip) + sum_of(&segment->destination.ip) + IPPROTO_TCP +
                      (uint32_t)tcp.len;

    writer_patch_u16(&tcp, CHECKSUM_AT, 0);
    writer_patch_u16(&tcp, CHECKSUM_AT, internet_checksum(writer_span(&tcp), pseudo));
}

static void write_ip(const struct segment *segment, uint32_t tcp_size, struct writer *out)
{
    const struct ip *source = &segment->source.ip, *destination = &segment->destination.ip;
    uint32_t hops = segment->hops ? segment->hops : HOP_LIMIT;

    if (source->family == IP_V4) {
        writer_u32(out, 0x45000000 | (IPV4_HEADER_SIZE + tcp_size));
        writer_u32(out, 0);
        writer_u32(out, hops << 24 | IPPROTO_TCP << 16);
    } else {
        writer_u32(out, 0x60000000);
        writer_u32(out, tcp_size << 16 | IPPROTO_TCP << 8 | hops);
    }
    writer_put(out, span_of(source->bytes, ip_size(source)));
    writer_put(out, span_of(destination->bytes, ip_size(destination)));
}

void segment_write(const struct segment *segment, struct writer *out)
{
    uint32_t header = TCP_HEADER_SIZE + (segment->has_stamps ? TCPOLEN_TSTAMP_APPA : 0);
    size_t start = out->len;

    write_ip(segment, header + (uint32_t)segment->payload.len, out);
    writer_u16(out, segment->source.port);
    writer_u16(out, segment->destination.port);
    writer_u32(out, segment->seq);
    writer_u32(out, segment->ack);
    writer_u32(out, header / 4 << 28 | (uint32_t)segment->flags << 16 | segment->window);
    writer_u32(out, 0);
    if (segment->has_stamps) {
        writer_u32(out, TCPOPT_TSTAMP_HDR);
        writer_u32(out, segment->stamp);
        writer_u32(out, segment->echo);
    }
    writer_put(out, segment->payload);
    if (!out->overflow)
        segment_seal(out->data + start, out->len - start, segment);
}
