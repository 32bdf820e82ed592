/* Conveniences for jansson. */
#pragma once

#include <jansson.h>
#include <string.h>

/* The end of the scope drops the variable's reference. */
#define AUTO_JSON __attribute__((cleanup(auto_json)))

static inline void auto_json(json_t **value)
{
    json_decref(*value);
}

/* The value on one line of plain ASCII, for free(). NULL without memory, or for no value. */
static inline char *json_to_line(const json_t *value)
{
    return json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
}

/* jansson's message without the text that it quotes, which may be a credential. */
static inline const char *json_error_cause(json_error_t *error)
{
    char *near = strstr(error->text, " near '");

    if (near)
        *near = '\0';
    return error->text;
}
