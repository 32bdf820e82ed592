#include "proxy/fast/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/log.h"

#define FORMAT "weir flows 1\n"
#define STEP 256 /* entries */
#define ENTRY_SIZE sizeof(struct ledger_entry)
#define MAP_SIZE (LEDGER_ENTRIES_MAX * ENTRY_SIZE)

_Static_assert(sizeof(struct ledger_entry) == 320, "a new layout needs a new FORMAT");

/* The file's blocks are claimed first: writing to a hole on a full disk would be a SIGBUS. */
static bool claim(struct ledger *ledger, uint32_t count)
{
    errno = ENOMEM;
    return count <= LEDGER_ENTRIES_MAX &&
           array_grow(&ledger->unused.items, &ledger->unused.capacity, count, sizeof(uint32_t)) &&
           (errno = posix_fallocate(ledger->fd, 0, (off_t)(count * ENTRY_SIZE))) == 0;
}

static int open_file(const char *path)
{
    AUTO_FREE char *folder = strdup(path);

    if (folder)
        mkdir(dirname(folder), 0755);
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
}

static bool map_file(struct ledger *ledger)
{
    struct stat status;

    if (ledger->fd < 0 || fstat(ledger->fd, &status) != 0)
        return false;

    uint32_t count = (uint32_t)min_size((size_t)status.st_size / ENTRY_SIZE, LEDGER_ENTRIES_MAX);
    void *map = claim(ledger, count ? count : 1)
                    ? mmap(NULL, MAP_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, ledger->fd, 0)
                    : MAP_FAILED;

    if (map == MAP_FAILED)
        return false;
    ledger->entries = map;
    ledger->count = count ? count : 1;
    if (memcmp(map, FORMAT, sizeof(FORMAT)) != 0) {
        memset(map, 0, ledger->count * ENTRY_SIZE);
        memcpy(map, FORMAT, sizeof(FORMAT));
    }
    return true;
}

bool ledger_open(struct ledger *ledger, const char *path, struct error *err)
{
    *ledger = (struct ledger){.fd = open_file(path)};
    if (map_file(ledger))
        return true;
    log_line("cannot use %s (%s), so the fast path's connections will not outlast a restart", path,
             strerror(errno));
    close_fd(&ledger->fd);
    ledger->fd = memfd_create("weir-flows", MFD_CLOEXEC);
    return map_file(ledger) || fail_errno(err, "cannot keep the fast path's connections");
}

void ledger_close(struct ledger *ledger)
{
    if (ledger->entries)
        munmap(ledger->entries, MAP_SIZE);
    close_fd(&ledger->fd);
    free(ledger->unused.items);
    *ledger = (struct ledger){.fd = -1};
}

static bool is_whole(const struct ledger_entry *entry)
{
    struct hostname parsed;

    return entry->owner && entry->name.len <= HOSTNAME_MAX &&
           entry->name.text[entry->name.len] == '\0' &&
           hostname_parse(hostname_span(&entry->name), &parsed) &&
           hostname_equal(&parsed, &entry->name);
}

void ledger_sift(struct ledger *ledger, bool (*keep)(void *context, struct ledger_entry *entry),
                 void *context)
{
    for (uint32_t i = ledger->count - 1; i > 0; i--)
        if (!is_whole(&ledger->entries[i]) || !keep(context, &ledger->entries[i]))
            ledger_give(ledger, &ledger->entries[i]);
}

struct ledger_entry *ledger_take(struct ledger *ledger)
{
    if (ledger->unused.count == 0 && claim(ledger, ledger->count + STEP)) {
        ledger->count += STEP;
        for (uint32_t i = 1; i <= STEP; i++)
            ledger_give(ledger, &ledger->entries[ledger->count - i]);
    }
    return ledger->unused.count ? &ledger->entries[ledger->unused.items[--ledger->unused.count]]
                                : NULL;
}

void ledger_give(struct ledger *ledger, struct ledger_entry *entry)
{
    entry->owner = 0;
    ledger->unused.items[ledger->unused.count++] = (uint32_t)(entry - ledger->entries);
}
