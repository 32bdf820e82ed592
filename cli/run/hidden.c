#include "cli/run/hidden.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>

#include "base/log.h"
#include "base/private.h"

#define POLL_MS 1000
#define KUBERNETES_LINK "..data"

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The caller may have opened it for us, as for file:/dev/stdin. */
static bool disinherit(const struct stat *secret, struct error *err)
{
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    DIR *dir = null >= 0 ? opendir("/proc/self/fd") : NULL;
    struct stat status;
    uint64_t fd;
    bool ok = dir != NULL;

    for (const struct dirent *entry; ok && (entry = readdir(dir));)
        if (span_to_uint(span_str(entry->d_name), INT_MAX, &fd) && fstat((int)fd, &status) == 0 &&
            same_file(&status, secret))
            ok = (fd <= STDERR_FILENO ? dup2(null, (int)fd)
                                      : fcntl((int)fd, F_SETFD, FD_CLOEXEC)) >= 0;
    ok = ok || fail_errno(err, "cannot keep it from the command");
    if (dir)
        closedir(dir);
    return ok;
}

static bool locate(struct hidden_file *file, struct error *err)
{
    const char *slash = strrchr(file->given, '/');
    AUTO_FREE char *folder =
        slash ? strndup(file->given, (size_t)(slash + 1 - file->given)) : strdup(".");
    struct stat status;

    if ((file->fd = open(file->given, O_RDONLY | O_NOCTTY | O_CLOEXEC)) < 0 ||
        fstat(file->fd, &status) != 0)
        return fail_errno(err, "cannot open it");
    if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode))
        return fail(err, ERROR_INVALID, "neither a regular file nor a pipe");
    if (status.st_nlink > 1)
        return fail(err, ERROR_INVALID,
                    "it has another hard link, by which the command could read it");
    file->path = realpath(file->given, NULL);
    file->folder = folder ? realpath(folder, NULL) : NULL;
    if (S_ISREG(status.st_mode) && status.st_nlink && (!file->path || !file->folder))
        return fail_errno(err, "cannot tell where it is");
    return disinherit(&status, err);
}

bool hidden_add(struct hidden_files *files, struct secret *secret, const char *path,
                struct error *err)
{
    if (!array_push(&files->all, (struct hidden_file){.secret = secret, .given = path, .fd = -1}))
        return fail_memory(err);
    return locate(&files->all.items[files->all.count - 1], err) ||
           fail_within(err, "secret %s: %s", secret->name.text, path);
}

static bool lies_in(const char *path, const char *folder)
{
    size_t len = strlen(folder);

    return path && !strncmp(path, folder, len) && (!path[len] || path[len] == '/');
}

static bool is_needed(const char *folder)
{
    const char *const needed[] = {".", "/tmp", "/var/tmp", getenv("HOME"), getenv("TMPDIR")};

    for (size_t i = 0; i < ARRAY_LEN(needed); i++) {
        AUTO_FREE char *path = needed[i] ? realpath(needed[i], NULL) : NULL;

        if (lies_in(path, folder))
            return true;
    }
    return false;
}

static bool is_secret(const struct hidden_files *files, const char *folder, const char *name)
{
    for (size_t i = 0; i < files->all.count; i++)
        if (files->all.items[i].folder && !strcmp(files->all.items[i].folder, folder) &&
            !strcmp(basename(files->all.items[i].given), name))
            return true;
    return false;
}

static bool holds_only_secrets(const struct hidden_files *files, const char *folder)
{
    DIR *dir = opendir(folder);
    bool is_volume = false, has_others = false;

    if (!dir)
        return false;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        const char *name = entry->d_name;

        is_volume |= !strcmp(name, KUBERNETES_LINK);
        has_others |=
            strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && !is_secret(files, folder, name);
    }
    closedir(dir);
    return is_volume || !has_others;
}

static bool read_pipe(struct hidden_file *file, struct secrets *secrets, struct error *err)
{
    char text[SECRET_TEXT_MAX_BYTES];
    struct writer in = writer_of(text, sizeof(text));
    bool ok = private_read(file->fd, &in, err) &&
              secrets_set_value(secrets, file->secret, writer_span(&in), NULL, err);

    explicit_bzero(text, in.len);
    close_fd(&file->fd);
    return ok || fail_within(err, "secret %s: %s", file->secret->name.text, file->given);
}

static bool read_one(const struct hidden_files *files, struct hidden_file *file,
                     struct provisions *provisions, struct error *err)
{
    char path[PATH_MAX];
    struct stat status;

    if (fstat(file->fd, &status) != 0 || !S_ISREG(status.st_mode) || !file->path)
        return read_pipe(file, provisions->kit.secrets, err);
    file->covers_folder = lies_in(file->path, file->folder) && !is_needed(file->folder) &&
                          holds_only_secrets(files, file->folder);
    if (file->covers_folder) {
        close_fd(&file->fd);
        if ((file->fd = open(file->folder, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
            return fail_errno(err, "cannot open %s", file->folder);
    }
    snprintf(path, sizeof(path), "/proc/self/fd/%d%s%s", file->fd, file->covers_folder ? "/" : "",
             file->covers_folder ? basename(file->given) : "");
    return provisions_follow_file(provisions, file->secret, path, file->given, err);
}

bool hidden_read(struct hidden_files *files, struct provisions *provisions, struct error *err)
{
    for (size_t i = 0; i < files->all.count; i++)
        if (!read_one(files, &files->all.items[i], provisions, err))
            return false;
    return true;
}

/* What is not found lies under an earlier cover. */
bool hidden_mount(const struct hidden_files *files, struct error *err)
{
    for (size_t i = 0; i < files->all.count; i++) {
        const struct hidden_file *file = &files->all.items[i];
        const char *target = file->covers_folder ? file->folder : file->path;

        if (target && access(target, F_OK) == 0 &&
            (file->covers_folder ? mount("weir", target, "tmpfs", MS_RDONLY, "mode=755")
                                 : mount("/dev/null", target, NULL, MS_BIND, NULL)) != 0)
            return fail_errno(err, "cannot hide %s from the command", target);
    }
    return true;
}

/* /dev/stdin and its like no longer lead to the file. */
static const char *watched_path(const struct hidden_file *file)
{
    if (file->covers_folder)
        return file->folder;
    return file->path && (lies_in(file->folder, "/proc") || !strcmp(file->given, "/dev/stdin"))
               ? file->path
               : file->given;
}

static void on_poll(int fd, short what, void *context)
{
    struct hidden_files *files = context;
    struct stat held, named;

    (void)fd;
    (void)what;
    for (size_t i = 0; i < files->all.count; i++) {
        struct hidden_file *file = &files->all.items[i];

        if (file->reported || fstat(file->fd, &held) != 0 ||
            stat(watched_path(file), &named) != 0 || same_file(&held, &named))
            continue;
        file->reported = true;
        log_line(
            "secret %s: %s was replaced; weir does not use the new file, and THE COMMAND CAN "
            "READ IT. To rotate a secret, rewrite its file, or keep that in a folder of its own",
            file->secret->name.text, file->given);
    }
}

bool hidden_watch(struct hidden_files *files, struct loop *loop, struct error *err)
{
    return !files->all.count ||
           ((files->poll = event_new(loop_base(loop), -1, EV_PERSIST, on_poll, files)) &&
            timer_start(files->poll, POLL_MS)) ||
           fail_memory(err);
}

void hidden_free(struct hidden_files *files)
{
    event_release(files->poll);
    for (size_t i = 0; i < files->all.count; i++) {
        close_fd(&files->all.items[i].fd);
        free(files->all.items[i].path);
        free(files->all.items[i].folder);
    }
    free(files->all.items);
    *files = (struct hidden_files){0};
}
