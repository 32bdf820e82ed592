#include "base/duration.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/writer.h"

/* Nine digits of days still fit in 64 bits of milliseconds, with room to add a date. */
#define NUMBER_MAX 999999999
#define FRACTION_DIGITS 9

static const struct {
    const char *name;
    int64_t ms;
} UNITS[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}};

struct number {
    uint64_t whole, numerator, denominator;
};

static struct span take_run(struct cursor *in, uint8_t first, uint8_t last)
{
    struct span rest = cursor_rest(in);
    uint8_t c;

    while (cursor_peek(in, &c) && c >= first && c <= last && cursor_skip(in, 1))
        continue;
    return span_head(rest, rest.len - cursor_left(in));
}

static bool read_number(struct cursor *in, struct number *out)
{
    *out = (struct number){.denominator = 1};
    if (!span_to_uint(take_run(in, '0', '9'), NUMBER_MAX, &out->whole))
        return false;
    if (!cursor_literal(in, "."))
        return true;

    struct span digits = span_head(take_run(in, '0', '9'), FRACTION_DIGITS);

    for (size_t i = 0; i < digits.len; i++)
        out->denominator *= 10;
    return span_to_uint(digits, NUMBER_MAX, &out->numerator);
}

/* Each unit must be smaller than the one before, so "1m1m" and "30m1h" are taken for slips. */
static bool read_parts(struct cursor in, int64_t *ms)
{
    size_t before = ARRAY_LEN(UNITS);

    *ms = 0;
    do {
        struct number number;
        size_t unit = 0;

        if (!read_number(&in, &number))
            return false;

        bool bare = before == ARRAY_LEN(UNITS) && cursor_done(&in);
        struct span name = bare ? span_str("s") : take_run(&in, 'a', 'z');

        while (unit < before && !span_is(name, UNITS[unit].name))
            unit++;
        if (unit == before)
            return false;
        *ms += (int64_t)(number.whole * UNITS[unit].ms +
                         number.numerator * UNITS[unit].ms / number.denominator);
        before = unit;
    } while (!cursor_done(&in));
    return true;
}

bool duration_parse(struct span text, int64_t *ms, struct error *err)
{
    return read_parts(cursor_of(span_trim(text)), ms) ||
           fail(err, ERROR_INVALID,
                "\"%s\" is not a duration such as 60s or 1h30m (the units are ms, s, m, h and d)",
                quoted(text).text);
}

struct duration_text duration_text(int64_t ms)
{
    struct duration_text text = {"0s"};
    struct writer out = writer_of(text.text, sizeof(text.text) - 1);

    for (size_t unit = ARRAY_LEN(UNITS); unit-- > 0; ms %= UNITS[unit].ms)
        if (ms >= UNITS[unit].ms)
            writer_printf(&out, "%" PRId64 "%s", ms / UNITS[unit].ms, UNITS[unit].name);
    return text;
}
