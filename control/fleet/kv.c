#include "control/fleet/kv.h"

#include <openssl/evp.h>
#include <stdio.h>

json_t *kv_bytes(struct span bytes)
{
    AUTO_FREE unsigned char *text = malloc(bytes.len / 3 * 4 + 5);

    if (!text)
        return NULL;

    int len = EVP_EncodeBlock(text, bytes.data, (int)bytes.len);

    return json_stringn_nocheck((const char *)text, (size_t)len);
}

json_t *kv_integer(int64_t number)
{
    return json_sprintf("%jd", (intmax_t)number);
}

int64_t kv_number(const json_t *object, const char *member)
{
    const json_t *value = json_object_get(object, member);
    uint64_t number = 0;

    if (!json_is_string(value))
        return 0;
    return span_to_uint(span_str(json_string_value(value)), INT64_MAX, &number) ? (int64_t)number
                                                                                : 0;
}

char *kv_decode(const json_t *object, const char *member, size_t *len)
{
    const char *text = json_string_value(json_object_get(object, member));
    struct span coded = span_str(text ? text : "");
    char *bytes = malloc(coded.len / 4 * 3 + 4);
    int count = bytes ? EVP_DecodeBlock((unsigned char *)bytes, coded.data, (int)coded.len) : -1;

    count -= span_ends(coded, "=") + span_ends(coded, "==");
    if (!bytes || count < 0) {
        free(bytes);
        return NULL;
    }
    *len = (size_t)count;
    bytes[count] = '\0';
    return bytes;
}

json_t *kv_key(const char *key)
{
    return json_pack("{s:o}", "key", kv_bytes(span_str(key)));
}

json_t *kv_put(const char *key, struct span value, int64_t lease)
{
    return json_pack("{s:o, s:o, s:o}", "key", kv_bytes(span_str(key)), "value", kv_bytes(value),
                     "lease", kv_integer(lease));
}

json_t *kv_operation(const char *kind, json_t *request)
{
    char member[32];

    snprintf(member, sizeof(member), "request_%s", kind);
    return json_pack("{s:o}", member, request);
}

json_t *kv_unchanged(const char *key, int64_t written)
{
    return json_pack("{s:o, s:s, s:s, s:o}", "key", kv_bytes(span_str(key)), "target", "MOD",
                     "result", "EQUAL", "mod_revision", kv_integer(written));
}

const json_t *kv_first(const json_t *range)
{
    return json_array_get(json_object_get(range, "kvs"), 0);
}

const json_t *kv_found(const json_t *transaction, size_t operation)
{
    const json_t *response = json_array_get(json_object_get(transaction, "responses"), operation);

    return kv_first(json_object_get(response, "response_range"));
}
