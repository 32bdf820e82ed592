#include "cli/console/port.h"

#include <sys/random.h>

#define LOOPBACK_NET 127

int console_listen(struct endpoint *out, struct error *err)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    union sockaddr_any address;
    uint8_t dice[3];

    *out = (struct endpoint){.ip = {IP_V4, {LOOPBACK_NET}}};
    if (getrandom(dice, sizeof(dice), 0) != sizeof(dice)) {
        error_set_errno(err, "cannot get random bytes");
        return -1;
    }
    for (size_t i = 0; i < sizeof(dice); i++)
        out->ip.bytes[i + 1] = 1 + dice[i] % 254;

    socklen_t len = endpoint_to_sockaddr(out, &address);

    if (fd >= 0 && bind(fd, &address.any, len) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address.any, &len) == 0 && endpoint_from_sockaddr(&address.any, out))
        return take_fd(&fd);
    error_set_errno(err, "cannot listen on %s", ip_text(&out->ip).text);
    return -1;
}

int console_accept(int listener)
{
    union sockaddr_any address = {0};
    socklen_t len = sizeof(address);
    AUTO_CLOSE int fd = accept4(listener, &address.any, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct endpoint peer;

    return fd >= 0 && endpoint_from_sockaddr(&address.any, &peer) &&
                   peer.ip.bytes[0] == LOOPBACK_NET
               ? take_fd(&fd)
               : -1;
}
