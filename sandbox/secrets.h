/*
 * The values that rules inject, each bound to its hosts. They lie in memory that no core dump
 * holds, and leave it only through secrets_write(). For any thread.
 */
#pragma once

#include "base/hostname.h"
#include "base/writer.h"

#define SECRET_MAX_BYTES 8192

struct secrets;

enum secret_status {
    SECRET_UNKNOWN,
    SECRET_NOT_FOR_HOST,
    SECRET_WRITTEN,
};

/* Appends the present value, which is fit for a header. The caller wipes it after use. */
MUST_USE enum secret_status secrets_write(struct secrets *secrets, const char *name,
                                          const struct hostname *host, struct writer *out);
