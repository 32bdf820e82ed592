/* The files that the fleet's settings name, read once, so that none is opened later. */
#pragma once

#include "control/fleet/settings.h"

struct file_text {
    char *text; /* NULL if there is no such file */
    size_t len;
};

struct credentials {
    struct file_text ca, certificate, key, password;
};

/* `system_ca`, which may be NULL, stands in for a `ca` that is not set. Free the result always. */
MUST_USE bool credentials_read(const struct fleet_settings *settings, const char *system_ca,
                               struct credentials *out, struct error *err);
void credentials_free(struct credentials *credentials);
