#include "sandbox/stand_in.h"

#include "policy/upstream.h"

#define STAND_IN_COUNT (1U << STAND_IN_BITS)
#define TRIES_MAX 256

_Static_assert(STAND_IN_COUNT >= 4 * PINS_MAX, "a free address must be quick to find");

/* FNV-1a. It has no key, so that a name nearly always gets the same address after a restart. */
static uint32_t hash_of(const struct hostname *name)
{
    uint32_t hash = 2166136261U;

    for (size_t i = 0; i < name->len; i++)
        hash = (hash ^ (uint8_t)name->text[i]) * 16777619U;
    return hash;
}

/* Pins the name there, unless another has the address. */
static bool claim(struct sandbox *sandbox, const struct ip *address, const struct hostname *name)
{
    struct pinned_names others;

    pthread_mutex_lock(&sandbox->lock);
    pins_get(&sandbox->pins, pin_key(address), &others);

    bool claimed = (!others.count || pins_has(&sandbox->pins, pin_key(address), name)) &&
                   pins_add(&sandbox->pins, pin_key(address), name);

    pthread_mutex_unlock(&sandbox->lock);
    return claimed;
}

bool sandbox_stand_in(struct sandbox *sandbox, const struct hostname *name, enum ip_family family,
                      struct ip *out)
{
    uint32_t hash = hash_of(name), stride = hash >> STAND_IN_BITS | 1;

    *out = STAND_INS[family == IP_V6].ip;
    for (int i = 0; i < TRIES_MAX; i++, hash += stride) {
        out->bytes[ip_size(out) - 2] = (uint8_t)(hash % STAND_IN_COUNT >> 8);
        out->bytes[ip_size(out) - 1] = (uint8_t)hash;
        if (!directory_is_local(sandbox->directory, out) && claim(sandbox, out, name))
            return true;
    }
    return false;
}
