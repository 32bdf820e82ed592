/*
 * A secret's file under `weir run`: read by weir, and covered by a mount for the command.
 *
 * A mount covers one file, and not another that is renamed into its place. So where the folder
 * holds nothing but secrets, all of it is covered, and the file may be replaced. Elsewhere weir
 * keeps to the file that it opened. Either way it reads through a descriptor, so the command cannot
 * point it at another file.
 */
#pragma once

#include "engine/provisions.h"

struct hidden_file {
    struct secret *secret;
    const char *given;
    char *path;   /* with no links in it; NULL for a pipe */
    char *folder; /* likewise, of `given` */
    int fd;       /* of the folder if that is covered, else of the file */
    bool covers_folder, reported;
};

/* A zeroed one is empty. It must not move while it is watched. */
struct hidden_files {
    ARRAY(struct hidden_file) all;
    struct event *poll;
};

/* `path` is borrowed. */
MUST_USE bool hidden_add(struct hidden_files *files, struct secret *secret, const char *path,
                         struct error *err);

/* Gives each secret its value, once all have been added. */
MUST_USE bool hidden_read(struct hidden_files *files, struct provisions *provisions,
                          struct error *err);

/* In the command's mount namespace. */
MUST_USE bool hidden_mount(const struct hidden_files *files, struct error *err);

/* Says so when a file comes out from under its cover. */
MUST_USE bool hidden_watch(struct hidden_files *files, struct loop *loop, struct error *err);
void hidden_free(struct hidden_files *files);
