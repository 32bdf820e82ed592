#include "nft/inject.h"

#include "nft/ruleset.h"

int injector_socket(enum ip_family family)
{
    AUTO_CLOSE int fd = socket(family == IP_V4 ? AF_INET : AF_INET6,
                               SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, IPPROTO_RAW);
    uint32_t mark = MARK_INJECTED;

    return fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_MARK, &mark, sizeof(mark)) == 0 ? take_fd(&fd)
                                                                                    : -1;
}

void inject(const struct injector *injector, const struct segment *segment)
{
    int fd = injector->fds[segment->destination.ip.family == IP_V6];
    uint8_t buffer[SEGMENT_HEADERS_MAX + INJECT_PAYLOAD_MAX];
    struct writer out = writer_of(buffer, sizeof(buffer));
    union sockaddr_any address;
    socklen_t len =
        endpoint_to_sockaddr(&(struct endpoint){.ip = segment->destination.ip}, &address);

    segment_write(segment, &out);
    if (fd >= 0 && !out.overflow)
        sendto(fd, buffer, out.len, 0, &address.any, len);
}
