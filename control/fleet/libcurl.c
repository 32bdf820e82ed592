#include "control/fleet/libcurl.h"

#include <dlfcn.h>

const struct libcurl *libcurl_load(struct error *err)
{
    static struct libcurl curl;
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    bool ok = library != NULL;

#define FIND(name) ok = ok && (curl.name = dlsym(library, "curl_" #name));
    LIBCURL_FUNCTIONS(FIND)
#undef FIND
    if (!ok)
        error_set(err, ERROR_SYSTEM, "a fleet needs libcurl 7.87 or later (Debian's libcurl4): %s",
                  dlerror());
    else if (curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        error_set(err, ERROR_SYSTEM, "libcurl cannot start");
    else
        return &curl;
    return NULL;
}
