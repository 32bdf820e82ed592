#include "nft/probe.h"

#include <libnftnl/common.h>

#include "nft/chains.h"
#include "nft/conntrack.h"

static void queues(const struct chain *c)
{
    RULE(c, is(CT_BYTES, 0), NOTRACK, queue_to(QUEUE_WATCH));
}

static void zones(const struct chain *c)
{
    RULE(c, is(CT_ZONE, 0));
}

/* In a family that weir does not use. */
static bool kernel_takes(int fd, enum queue_means means, void (*fill)(const struct chain *))
{
    struct ruleset_config config = {.fast.queue = means};
    struct chain_plan plans[] = {{.name = "probe", .fill = fill}, {0}};
    struct batch batch = {0};
    struct error ignored;

    batch_table(&batch, NFT_MSG_NEWTABLE, NFPROTO_IPV4, 0);
    chains_build((struct chain){&batch, &config, NFPROTO_IPV4, NULL},
                 (const struct chain_plan *[]){plans, NULL});
    return batch_try(&batch, fd, &ignored);
}

bool probe_fast_path(int fd, struct fast_features *out, struct error *err)
{
    enum queue_means means = kernel_takes(fd, QUEUE_BY_EXPRESSION, queues) ? QUEUE_BY_EXPRESSION
                             : kernel_takes(fd, QUEUE_BY_TARGET, queues)   ? QUEUE_BY_TARGET
                                                                           : QUEUE_BY_NOTHING;

    if (means == QUEUE_BY_NOTHING)
        return fail(err, ERROR_SYSTEM, "the kernel has neither nft_queue nor xt_NFQUEUE");
    if (!conntrack_is_reachable(fd))
        return fail(err, ERROR_SYSTEM, "the kernel needs nf_conntrack_netlink");
    *out = (struct fast_features){.queue = means, .zones = kernel_takes(fd, means, zones)};
    return true;
}

static int note_any(const struct nlmsghdr *message, void *found)
{
    (void)message;
    *(bool *)found = true;
    return MNL_CB_OK;
}

bool probe_flowtables(int fd)
{
    NETLINK_BUFFER(buffer, NETLINK_REQUEST_SIZE);
    struct nlmsghdr *request =
        nftnl_nlmsg_build_hdr(buffer, NFT_MSG_GETFLOWTABLE, NFPROTO_UNSPEC, NLM_F_DUMP, 0);
    bool found = false;

    return !netlink_talk(fd, request, note_any, &found) || found;
}
