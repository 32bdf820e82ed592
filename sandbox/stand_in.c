#include "sandbox/stand_in.h"

#include "policy/upstream.h"

#define STAND_IN_COUNT (1U << STAND_IN_BITS)

_Static_assert(STAND_IN_COUNT >= 4 * PINS_MAX, "a free address must be quick to find");

/* FNV-1a. It has no key, so that a name nearly always gets the same address after a restart. */
static uint32_t hash_of(const struct hostname *name)
{
    uint32_t hash = 2166136261U;

    for (size_t i = 0; i < name->len; i++)
        hash = (hash ^ (uint8_t)name->text[i]) * 16777619U;
    return hash;
}

bool sandbox_stand_in(struct sandbox *sandbox, const struct hostname *name, enum ip_family family,
                      struct ip *out)
{
    uint32_t hash = hash_of(name), stride = hash >> STAND_IN_BITS | 1;
    struct pinned_names others;

    *out = STAND_INS[family == IP_V6].ip;
    pthread_mutex_lock(&sandbox->lock);
    do {
        out->bytes[ip_size(out) - 2] = (uint8_t)(hash % STAND_IN_COUNT >> 8);
        out->bytes[ip_size(out) - 1] = (uint8_t)hash;
        hash += stride;
        pins_get(&sandbox->pins, pin_key(out), &others);
    } while (others.count && !pins_has(&sandbox->pins, pin_key(out), name));

    bool added = pins_add(&sandbox->pins, pin_key(out), name);

    pthread_mutex_unlock(&sandbox->lock);
    return added;
}
