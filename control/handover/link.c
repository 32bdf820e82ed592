#include "control/handover/link.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"

#define PACKET_MESSAGE "weir message"
#define PACKET_FDS "weir descriptors"
#define FDS_PER_PACKET 128
#define FDS_MAX 1024
#define MESSAGE_MAX_BYTES (4ULL << 30)

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(FDS_PER_PACKET * sizeof(int))];
};

struct letter letter_of(const char *type)
{
    struct letter letter = {.head = json_pack("{s:s}", "type", type), .bytes = evbuffer_new()};

    letter.failed = !letter.head || !letter.bytes;
    return letter;
}

void letter_free(struct letter *letter)
{
    json_decref(letter->head);
    if (letter->bytes)
        evbuffer_free(letter->bytes);
    free(letter->fds.items);
    *letter = (struct letter){.failed = true};
}

void letter_set(struct letter *letter, const char *key, json_t *value)
{
    letter->failed |= json_object_set_new(letter->head, key, value) != 0;
}

void letter_set_in(struct letter *letter, const char *object, const char *key, json_t *value)
{
    if (!json_object_get(letter->head, object))
        letter_set(letter, object, json_object());
    letter->failed |= json_object_set_new(json_object_get(letter->head, object), key, value) != 0;
}

void letter_add_fd(struct letter *letter, const char *name, int fd)
{
    if (fd < 0)
        return;
    letter_set_in(letter, "descriptors", name, json_integer((json_int_t)letter->fds.count));
    letter->failed |= !array_push(&letter->fds, fd);
}

json_t *letter_add_bytes(struct letter *letter, struct span bytes)
{
    size_t at = letter->failed ? 0 : evbuffer_get_length(letter->bytes);

    if (letter->failed || (bytes.len && evbuffer_add_reference(letter->bytes, bytes.data, bytes.len,
                                                               NULL, NULL) != 0))
        return NULL;
    return json_pack("[I, I]", (json_int_t)at, (json_int_t)bytes.len);
}

static bool await(int link, short events, int64_t deadline)
{
    int64_t left = deadline - clock_now();

    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){link, events, 0}, 1,
                                   left > 0 ? (int)min_size((size_t)left, INT32_MAX) : 0)) > 0;
}

static bool send_packet(int link, const char *word, const int *fds, size_t count, int64_t deadline)
{
    union control control = {.room = {0}};
    struct msghdr packet = {.msg_iov = &(struct iovec){(void *)word, strlen(word)},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_SPACE(count * sizeof(int))};

    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
    memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
    while (sendmsg(link, &packet, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        if (errno != EAGAIN || !await(link, POLLOUT, deadline))
            return false;
    return true;
}

static bool fill(int file, const struct letter *letter)
{
    AUTO_FREE char *line = letter->failed ? NULL : json_to_line(letter->head);

    errno = ENOMEM;
    if (!line || !write_all(file, span_str(line)) || !write_all(file, span_str("\n")))
        return false;
    while (evbuffer_get_length(letter->bytes))
        if (evbuffer_write(letter->bytes, file) <= 0)
            return false;
    return true;
}

bool link_send(int link, struct letter *letter, int64_t deadline, struct error *err)
{
    AUTO_CLOSE int file = memfd_create("weir-message", MFD_CLOEXEC);
    bool ok = file >= 0 && fill(file, letter);

    for (size_t at = 0; ok && at < letter->fds.count; at += FDS_PER_PACKET)
        ok = send_packet(link, PACKET_FDS, letter->fds.items + at,
                         min_size(letter->fds.count - at, FDS_PER_PACKET), deadline);
    ok = (ok && send_packet(link, PACKET_MESSAGE, &file, 1, deadline)) ||
         fail_errno(err, "cannot write to the other weir");
    letter_free(letter);
    return ok;
}

/* Adds the packet's descriptors to the message's. `*last` says that it was of the final kind. */
static bool receive_packet(int link, struct message *message, bool *last)
{
    char word[32];
    union control control;
    struct msghdr packet = {.msg_iov = &(struct iovec){word, sizeof(word)},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof(control)};
    ssize_t got = recvmsg(link, &packet, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);

    /* A peer that ends with messages unread leaves this error, in front of its own last words. */
    if (got < 0 && errno == ECONNRESET)
        got = recvmsg(link, &packet, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);

    const struct cmsghdr *header = got < 0 ? NULL : CMSG_FIRSTHDR(&packet);
    size_t count = header && header->cmsg_type == SCM_RIGHTS
                       ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int)
                       : 0;
    bool ok = count && !(packet.msg_flags & MSG_CTRUNC);

    for (size_t i = 0; i < count; i++) {
        int fd;

        memcpy(&fd, CMSG_DATA(header) + i * sizeof(fd), sizeof(fd));
        if (!(ok = ok && message->fds.count < FDS_MAX && array_push(&message->fds, fd)))
            close(fd);
    }
    *last = ok && span_equal(span_of(word, (size_t)got), span_str(PACKET_MESSAGE));
    return *last || (ok && span_equal(span_of(word, (size_t)got), span_str(PACKET_FDS)));
}

static bool read_file(int file, struct message *message)
{
    struct stat status;
    struct span line;

    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size <= 0 ||
        (uint64_t)status.st_size > MESSAGE_MAX_BYTES ||
        !(message->buffer = malloc((size_t)status.st_size)))
        return false;
    while (message->size < (size_t)status.st_size) {
        ssize_t got = pread(file, message->buffer + message->size,
                            (size_t)status.st_size - message->size, (off_t)message->size);

        if (got <= 0)
            return false;
        message->size += (size_t)got;
    }
    return span_split(span_of(message->buffer, message->size), '\n', &line, &message->bytes) &&
           (message->head = json_loadb((const char *)line.data, line.len, JSON_ALLOW_NUL, NULL));
}

enum arrival link_receive(int link, struct message *out, int64_t deadline)
{
    *out = (struct message){0};
    for (bool last = false; !last;) {
        if (!await(link, POLLIN, deadline))
            return out->fds.count ? ARRIVAL_BROKEN : ARRIVAL_NONE;
        if (!receive_packet(link, out, &last))
            return ARRIVAL_BROKEN;
    }

    AUTO_CLOSE int file = out->fds.items[--out->fds.count];

    return read_file(file, out) ? ARRIVAL_MESSAGE : ARRIVAL_BROKEN;
}

bool link_is_open(int link)
{
    return poll(&(struct pollfd){link, 0, 0}, 1, 0) == 0;
}

void message_free(struct message *message)
{
    for (size_t i = 0; i < message->fds.count; i++)
        close_fd(&message->fds.items[i]);
    if (message->buffer)
        explicit_bzero(message->buffer, message->size); /* it may hold secrets */
    free(message->buffer);
    free(message->fds.items);
    json_decref(message->head);
    *message = (struct message){0};
}

bool message_is(const struct message *message, const char *type)
{
    return strcmp(text_in(message->head, "type"), type) == 0;
}

int message_take_fd(struct message *message, const char *name)
{
    const json_t *index = json_object_get(json_object_get(message->head, "descriptors"), name);

    return json_is_integer(index) && (uint64_t)json_integer_value(index) < message->fds.count
               ? take_fd(&message->fds.items[json_integer_value(index)])
               : -1;
}

bool message_bytes(const struct message *message, const json_t *place, struct span *out)
{
    uint64_t at = (uint64_t)json_integer_value(json_array_get(place, 0));
    uint64_t len = (uint64_t)json_integer_value(json_array_get(place, 1));

    if (json_array_size(place) != 2 || at > message->bytes.len || len > message->bytes.len - at)
        return false;
    *out = span_head(span_skip(message->bytes, at), len);
    return true;
}

const char *text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

int64_t number_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}
