#include "nft/conntrack.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>

#include "nft/netlink.h"

static void put_tuple(struct nlmsghdr *request, uint16_t type, uint8_t protocol,
                      const struct endpoint *from, const struct endpoint *to)
{
    bool v4 = from->ip.family == IP_V4;
    struct nlattr *tuple = mnl_attr_nest_start(request, type);
    struct nlattr *part = mnl_attr_nest_start(request, CTA_TUPLE_IP);

    mnl_attr_put(request, v4 ? CTA_IP_V4_SRC : CTA_IP_V6_SRC, ip_size(&from->ip), from->ip.bytes);
    mnl_attr_put(request, v4 ? CTA_IP_V4_DST : CTA_IP_V6_DST, ip_size(&to->ip), to->ip.bytes);
    mnl_attr_nest_end(request, part);
    part = mnl_attr_nest_start(request, CTA_TUPLE_PROTO);
    mnl_attr_put_u8(request, CTA_PROTO_NUM, protocol);
    mnl_attr_put_u16(request, CTA_PROTO_SRC_PORT, htons(from->port));
    mnl_attr_put_u16(request, CTA_PROTO_DST_PORT, htons(to->port));
    mnl_attr_nest_end(request, part);
    mnl_attr_nest_end(request, tuple);
}

static bool read_end(const struct nlattr *tuple, enum ip_family family, bool destination,
                     struct endpoint *out)
{
    const struct nlattr *address =
        netlink_child(netlink_child(tuple, CTA_TUPLE_IP),
                      (family == IP_V4 ? CTA_IP_V4_SRC : CTA_IP_V6_SRC) + destination);
    const struct nlattr *port =
        netlink_child(netlink_child(tuple, CTA_TUPLE_PROTO), CTA_PROTO_SRC_PORT + destination);

    *out = (struct endpoint){.ip.family = family};
    if (!address || mnl_attr_get_payload_len(address) != ip_size(&out->ip) || !port ||
        mnl_attr_validate(port, MNL_TYPE_U16) != 0)
        return false;
    out->ip = ip_from_bytes(family, mnl_attr_get_payload(address));
    out->port = ntohs(mnl_attr_get_u16(port));
    return true;
}

static int read_destination(const struct nlmsghdr *message, void *context)
{
    struct endpoint *out = context;
    const struct nlattr *top[CTA_TUPLE_ORIG + 1];

    netlink_attributes(message, sizeof(struct nfgenmsg), top, ARRAY_LEN(top));
    return read_end(top[CTA_TUPLE_ORIG], out->ip.family, true, out) ? MNL_CB_OK : MNL_CB_ERROR;
}

struct nlmsghdr *conntrack_request(char *buffer, uint16_t type, enum ip_family family)
{
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    struct nfgenmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

    request->nlmsg_type = NFNL_SUBSYS_CTNETLINK << 8 | type;
    header->nfgen_family = family == IP_NONE ? AF_UNSPEC : family == IP_V4 ? AF_INET : AF_INET6;
    return request;
}

bool conntrack_destination(int fd, const struct endpoint *peer, const struct endpoint *local,
                           struct endpoint *out)
{
    NETLINK_BUFFER(buffer, NETLINK_REQUEST_SIZE) = {0};
    struct nlmsghdr *request = conntrack_request(buffer, IPCTNL_MSG_CT_GET, peer->ip.family);

    put_tuple(request, CTA_TUPLE_REPLY, IPPROTO_UDP, local, peer);
    *out = (struct endpoint){.ip.family = peer->ip.family};
    return netlink_talk(fd, request, read_destination, out) && out->port != 0;
}

static struct nlmsghdr *begin_tcp(char *buffer, uint16_t type, const struct endpoint *from,
                                  const struct endpoint *to)
{
    struct nlmsghdr *request = conntrack_request(buffer, type, from->ip.family);

    put_tuple(request, CTA_TUPLE_ORIG, IPPROTO_TCP, from, to);
    return request;
}

bool conntrack_forget_tcp(int fd, const struct endpoint *from, const struct endpoint *to)
{
    NETLINK_BUFFER(buffer, NETLINK_REQUEST_SIZE) = {0};

    return netlink_talk(fd, begin_tcp(buffer, IPCTNL_MSG_CT_DELETE, from, to), NULL, NULL);
}

bool conntrack_mark_tcp(int fd, const struct endpoint *from, const struct endpoint *to,
                        uint32_t mask, uint32_t bits)
{
    NETLINK_BUFFER(buffer, NETLINK_REQUEST_SIZE) = {0};
    struct nlmsghdr *request = begin_tcp(buffer, IPCTNL_MSG_CT_NEW, from, to);

    mnl_attr_put_u32(request, CTA_MARK, htonl(bits));
    mnl_attr_put_u32(request, CTA_MARK_MASK, htonl(mask));
    return netlink_talk(fd, request, NULL, NULL);
}

static int read_tracked(const struct nlmsghdr *message, void *context)
{
    const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);
    enum ip_family family = header->nfgen_family == AF_INET ? IP_V4 : IP_V6;
    const struct nlattr *top[CTA_COUNTERS_REPLY + 1];
    struct tracked *out = context;

    netlink_attributes(message, sizeof(*header), top, ARRAY_LEN(top));
    *out = (struct tracked){.mark = top[CTA_MARK] ? ntohl(mnl_attr_get_u32(top[CTA_MARK])) : 0};
    for (size_t i = 0; i < 2; i++) {
        out->packets[i] =
            netlink_u64(netlink_child(top[CTA_COUNTERS_ORIG + i], CTA_COUNTERS_PACKETS));
        out->bytes[i] = netlink_u64(netlink_child(top[CTA_COUNTERS_ORIG + i], CTA_COUNTERS_BYTES));
    }
    return read_end(top[CTA_TUPLE_ORIG], family, false, &out->from) &&
                   read_end(top[CTA_TUPLE_ORIG], family, true, &out->to)
               ? MNL_CB_OK
               : MNL_CB_ERROR;
}

bool conntrack_find_tcp(int fd, const struct endpoint *from, const struct endpoint *to,
                        struct tracked *out)
{
    NETLINK_BUFFER(buffer, NETLINK_REQUEST_SIZE) = {0};

    return netlink_talk(fd, begin_tcp(buffer, IPCTNL_MSG_CT_GET, from, to), read_tracked, out);
}

bool conntrack_is_reachable(int fd)
{
    struct endpoint nowhere = {.ip.family = IP_V4};
    struct tracked found;

    return conntrack_find_tcp(fd, &nowhere, &nowhere, &found) || errno == ENOENT;
}

static int collect(const struct nlmsghdr *message, void *context)
{
    tracked_list *list = context;
    struct tracked entry;

    if (read_tracked(message, &entry) != MNL_CB_OK || array_push(list, entry))
        return MNL_CB_OK; /* one with no ports is not TCP */
    errno = ENOMEM;
    return MNL_CB_ERROR;
}

bool conntrack_list(int fd, uint32_t bits, tracked_list *out)
{
    NETLINK_BUFFER(buffer, NETLINK_REQUEST_SIZE) = {0};
    struct nlmsghdr *request = conntrack_request(buffer, IPCTNL_MSG_CT_GET, IP_NONE);

    request->nlmsg_flags = NLM_F_DUMP;
    mnl_attr_put_u32(request, CTA_MARK, htonl(bits));
    mnl_attr_put_u32(request, CTA_MARK_MASK, htonl(bits));
    return netlink_talk(fd, request, collect, out);
}
