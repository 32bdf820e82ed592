#include "nft/queue.h"

#include <errno.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_queue.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define BATCH 32
#define COPY_BYTES 65531 /* the most that an attribute holds */
#define MESSAGE_ROOM (COPY_BYTES + 1029)
#define VERDICT_ROOM 64 /* without a packet */
#define QUEUE_LENGTH 32768
#define RECEIVE_BUFFER (128U << 20)      /* more than the busy queues can hold */
#define FIRST_USER_NAMESPACE 0xeffffffdU /* its inode, which is fixed */

static const uint32_t BUSY_LENGTHS[QUEUE_KIND_COUNT] = {
    [QUEUE_NEW] = 128, [QUEUE_WATCH] = 1024, [QUEUE_LAPSED] = 512, [QUEUE_END] = 512};

struct queue {
    int fd;
    uint16_t first;
    queue_fn judge;
    void *context;

    struct mmsghdr headers[BATCH];
    struct iovec parts[BATCH];
    size_t pending; /* bytes of verdicts */
    NETLINK_BUFFER(verdicts, 2 * MESSAGE_ROOM);
    NETLINK_BUFFER(messages[BATCH], MESSAGE_ROOM);
};

static struct nlmsghdr *begin(char *buffer, uint8_t type, uint16_t number)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
    struct nfgenmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));

    message->nlmsg_type = NFNL_SUBSYS_QUEUE << 8 | type;
    message->nlmsg_flags = NLM_F_REQUEST;
    header->res_id = htons(number);
    return message;
}

static bool configure(int fd, uint16_t first, unsigned which, bool bind)
{
    enum queue_kind kind = which % QUEUE_KIND_COUNT;
    NETLINK_BUFFER(buffer, NETLINK_REQUEST_SIZE) = {0};
    struct nlmsghdr *request = begin(buffer, NFQNL_MSG_CONFIG, queue_number(first, which));
    struct nfqnl_msg_config_cmd command = {.command = NFQNL_CFG_CMD_BIND};
    struct nfqnl_msg_config_params copy = {htonl(COPY_BYTES), NFQNL_COPY_PACKET};
    /* A SYN that finds its queue full goes to the proxy. */
    uint32_t flags = NFQA_CFG_F_GSO | (kind == QUEUE_NEW ? NFQA_CFG_F_FAIL_OPEN : 0);

    if (bind) {
        mnl_attr_put(request, NFQA_CFG_CMD, sizeof(command), &command);
        return netlink_talk(fd, request, NULL, NULL);
    }
    mnl_attr_put(request, NFQA_CFG_PARAMS, sizeof(copy), &copy);
    mnl_attr_put_u32(request, NFQA_CFG_QUEUE_MAXLEN,
                     htonl(which < QUEUE_KIND_COUNT ? QUEUE_LENGTH : BUSY_LENGTHS[kind]));
    mnl_attr_put_u32(request, NFQA_CFG_FLAGS, htonl(flags));
    mnl_attr_put_u32(request, NFQA_CFG_MASK, htonl(flags));
    return send(fd, request, request->nlmsg_len, 0) >= 0;
}

bool queue_bind(int fd, uint16_t first, struct error *err)
{
    int on = 1;
    bool ok = setsockopt(fd, SOL_NETLINK, NETLINK_NO_ENOBUFS, &on, sizeof(on)) == 0;

    netlink_grow_buffer(fd, SO_RCVBUF, RECEIVE_BUFFER);
    /* A queue that copies nothing yet queues nothing, so no packet comes between the replies. */
    for (unsigned which = 0; ok && which < QUEUE_COUNT; which++)
        ok = configure(fd, first, which, true);
    for (unsigned which = 0; ok && which < QUEUE_COUNT; which++)
        ok = configure(fd, first, which, false);
    return ok || fail_errno(err, "cannot take netfilter's queues %u to %u (%s)", first,
                            queue_number(first, QUEUE_COUNT - 1),
                            errno == EPERM ? "another program has one"
                                           : "the kernel needs nfnetlink_queue");
}

bool queue_takes_copies(int fd)
{
    AUTO_CLOSE int network = ioctl(fd, SIOCGSKNS);
    AUTO_CLOSE int users = network >= 0 ? ioctl(network, NS_GET_USERNS) : -1;
    struct stat status;

    return users >= 0 && fstat(users, &status) == 0 && status.st_ino == FIRST_USER_NAMESPACE;
}

struct queue *queue_new(int fd, uint16_t first, queue_fn judge, void *context)
{
    struct queue *queue = calloc(1, sizeof(*queue));

    if (!queue)
        return NULL;
    queue->fd = fd;
    queue->first = first;
    queue->judge = judge;
    queue->context = context;
    for (size_t i = 0; i < BATCH; i++) {
        queue->parts[i] = (struct iovec){queue->messages[i], MESSAGE_ROOM};
        queue->headers[i].msg_hdr = (struct msghdr){.msg_iov = &queue->parts[i], .msg_iovlen = 1};
    }
    return queue;
}

void queue_free(struct queue *queue)
{
    free(queue);
}

/* A packet with no verdict would stay in the kernel for ever, so a failure is tried again. */
void queue_flush(struct queue *queue)
{
    for (int tries = 0; queue->pending && tries < 3; tries++)
        if (send(queue->fd, queue->verdicts, queue->pending, 0) >= 0)
            break;
    queue->pending = 0;
}

static void answer(struct queue *queue, uint16_t number, uint32_t id, struct queue_verdict verdict,
                   struct span packet)
{
    static const uint32_t codes[] = {
        [QUEUE_DROP] = NF_DROP,
        [QUEUE_PASS] = NF_ACCEPT,
        [QUEUE_PASS_COPY] = NF_ACCEPT,
        [QUEUE_SET_STATE] = NF_REPEAT,
    };
    struct nfqnl_msg_verdict_hdr header = {htonl(codes[verdict.action]), id};

    if (queue->pending + VERDICT_ROOM + packet.len > sizeof(queue->verdicts))
        queue_flush(queue);

    struct nlmsghdr *message = begin(queue->verdicts + queue->pending, NFQNL_MSG_VERDICT, number);

    mnl_attr_put(message, NFQA_VERDICT_HDR, sizeof(header), &header);
    if (verdict.action == QUEUE_SET_STATE)
        mnl_attr_put_u32(message, NFQA_MARK, htonl(MARK_ORDER | verdict.state));
    else if (verdict.action == QUEUE_PASS_COPY)
        mnl_attr_put(message, NFQA_PAYLOAD, packet.len, packet.data);
    queue->pending += message->nlmsg_len;
}

static void take(struct queue *queue, const struct nlmsghdr *message)
{
    const struct nlattr *found[NFQA_CAP_LEN + 1];

    netlink_attributes(message, sizeof(struct nfgenmsg), found, ARRAY_LEN(found));
    if (!found[NFQA_PACKET_HDR])
        return;

    uint16_t number = ntohs(((const struct nfgenmsg *)mnl_nlmsg_get_payload(message))->res_id);
    uint8_t *packet = found[NFQA_PAYLOAD] ? mnl_attr_get_payload(found[NFQA_PAYLOAD]) : NULL;
    size_t copied = packet ? mnl_attr_get_payload_len(found[NFQA_PAYLOAD]) : 0;
    size_t size = found[NFQA_CAP_LEN] ? ntohl(mnl_attr_get_u32(found[NFQA_CAP_LEN])) : copied;
    enum queue_kind kind = (uint16_t)(number - queue->first) % QUEUE_KIND_COUNT;
    struct queue_verdict verdict = {kind == QUEUE_NEW ? QUEUE_PASS : QUEUE_DROP, 0};
    struct segment segment;

    if (segment_parse(span_of(packet, copied), size, &segment))
        verdict = queue->judge(queue->context, kind, &segment);
    if (verdict.action == QUEUE_PASS_COPY && copied != size)
        verdict.action = QUEUE_DROP;
    if (verdict.action == QUEUE_PASS_COPY)
        segment_seal(packet, size, &segment);
    answer(queue, number, mnl_attr_get_u32(found[NFQA_PACKET_HDR]), verdict,
           span_of(packet, copied));
}

bool queue_read(struct queue *queue)
{
    int count = recvmmsg(queue->fd, queue->headers, BATCH, 0, NULL);

    for (int i = 0; i < count; i++) {
        const struct nlmsghdr *message = queue->parts[i].iov_base;

        if (mnl_nlmsg_ok(message, (int)queue->headers[i].msg_len) &&
            message->nlmsg_type == (NFNL_SUBSYS_QUEUE << 8 | NFQNL_MSG_PACKET))
            take(queue, message);
    }
    queue_flush(queue);
    return count > 0;
}
