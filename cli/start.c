#include "cli/start.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cli/cli.h"

/* FNV-1a: two processes must get the same, and it only has to notice a mistake. */
static uint64_t mix(uint64_t hash, const char *text)
{
    for (size_t i = 0, len = strlen(text); i <= len; i++)
        hash = (hash ^ (uint8_t)text[i]) * 1099511628211U;
    return hash;
}

static void describe_file(struct writer *out, const char *path)
{
    struct stat status = {0};

    stat(path, &status);
    writer_printf(out, "%jx:%jx:%jx.%lx ", (uintmax_t)status.st_ino, (uintmax_t)status.st_size,
                  (uintmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

void start_describe(struct start *start, int argc, char **argv, const char *config_path)
{
    struct writer out = writer_of(start->files, sizeof(start->files) - 1);
    uint64_t hash = 14695981039346656037U;

    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "--take-over") != 0 && strcmp(argv[i], "--reload") != 0)
            hash = mix(hash, argv[i]);
    snprintf(start->flags, sizeof(start->flags), "%jx", (uintmax_t)hash);
    describe_file(&out, "/proc/self/exe");
    describe_file(&out, config_path ? config_path : DEFAULT_CONFIG);
}

bool start_in_background(struct start *start, struct error *err)
{
    int ends[2], status;
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;

    if (child < 0)
        return fail_errno(err, "cannot start a process");
    close(ends[child == 0 ? 0 : 1]);
    if (child == 0) {
        start->ready_fd = ends[1];
        return true;
    }
    if (TEMP_FAILURE_RETRY(read(ends[0], &(char){0}, 1)) == 1)
        _exit(EXIT_YES);
    _exit(waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_NO);
}
