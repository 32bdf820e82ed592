/* Spans, the cursor, the writer, host names, escaping and errors. */
#include <errno.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/hostname.h"
#include "base/text.h"
#include "base/writer.h"

#include "tests/unit/unit.h"

#define BYTES(literal) span_of(literal, sizeof(literal) - 1)

static void spans_split_and_trim(void **state)
{
    struct span before, after;
    char text[4];

    (void)state;
    assert_true(span_split(BYTES("a:b:c"), ':', &before, &after));
    assert_true(span_is(before, "a") && span_is(after, "b:c"));
    assert_false(span_split(BYTES("abc"), ':', &before, &after));
    assert_true(span_is(before, "abc") && after.len == 0);
    assert_false(span_split((struct span){0}, ':', &before, &after));
    assert_true(span_is(span_trim(BYTES(" \ta b\t ")), "a b"));
    assert_true(span_is_nocase(BYTES("HoSt"), "hOst") && !span_is_nocase(BYTES("["), "{"));
    assert_false(span_starts(BYTES("a"), "ab") || span_ends(BYTES("b"), "ab"));
    assert_true(span_to_str(BYTES("abc"), text, sizeof(text)));
    assert_string_equal(text, "abc");
    assert_false(span_to_str(BYTES("abcd"), text, sizeof(text)));
    assert_false(span_to_str(BYTES("a\0"), text, sizeof(text)));
}

static void numbers_never_wrap(void **state)
{
    static const char *const bad[] = {"", "-1", "+1", " 1", "1 ", "0x1", "18446744073709551616"};
    uint64_t number;

    (void)state;
    assert_true(span_to_uint(BYTES("18446744073709551615"), UINT64_MAX, &number));
    assert_true(number == UINT64_MAX);
    assert_true(span_to_uint(BYTES("065535"), 65535, &number) && number == 65535);
    assert_false(span_to_uint(BYTES("65536"), 65535, &number));
    assert_false(span_to_uint(BYTES("7"), 5, &number));
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_false(span_to_uint(span_str(bad[i]), UINT64_MAX, &number));
}

static void a_failed_read_consumes_nothing(void **state)
{
    struct cursor c = cursor_of(BYTES("\x00\x02\xab\xcd\x05xy")), child = {0};
    struct span part;
    uint16_t u16 = 0;
    uint32_t u32;

    (void)state;
    assert_true(cursor_vec16(&c, &child) && cursor_u16(&child, &u16) && cursor_done(&child));
    assert_int_equal(u16, 0xabcd);
    assert_false(cursor_vec8(&c, &child) || cursor_u32(&c, &u32) || cursor_skip(&c, SIZE_MAX) ||
                 cursor_until(&c, 'z', &part) || cursor_literal(&c, "\x05xyz"));
    assert_int_equal(cursor_left(&c), 3);
    assert_true(cursor_until(&c, 'x', &part) && part.len == 1 && cursor_literal(&c, "y"));
    assert_true(cursor_done(&c));
}

static void overflow_sticks(void **state)
{
    uint8_t buffer[9];
    struct writer w = writer_of(buffer, sizeof(buffer));

    (void)state;
    writer_u16(&w, 0);
    writer_u32(&w, 0x01020304);
    writer_printf(&w, "%d", 42);
    writer_patch_u16(&w, 0, 0xbeef);
    assert_false(w.overflow);
    writer_str(&w, "ab");
    writer_u8(&w, 1);
    assert_true(w.overflow && span_equal(writer_span(&w), BYTES("\xbe\xef\x01\x02\x03\x04"
                                                                "42")));
    w = writer_of(buffer, sizeof(buffer));
    writer_patch_u16(&w, 0, 1);
    assert_true(w.overflow);
}

static void numbers_and_times_are_written_in_full(void **state)
{
    uint8_t buffer[23];
    struct writer w = writer_of(buffer, sizeof(buffer));

    (void)state;
    writer_decimal(&w, 0);
    writer_decimal(&w, 10);
    writer_decimal(&w, UINT64_MAX);
    assert_true(!w.overflow && span_is(writer_span(&w), "01018446744073709551615"));
    assert_string_equal(time_text(86400987).text, "1970-01-02T00:00:00.987Z");
    assert_string_equal(time_text(86400005).text, "1970-01-02T00:00:00.005Z");
    assert_string_equal(time_text(86401000).text, "1970-01-02T00:00:01.000Z");
}

static void host_names_are_validated(void **state)
{
    static const char *const bad[] = {"", ".", "a..", ".a", "a..b", "a b", "1.2.3.4", "a.1", "1."};
    struct hostname name;
    char text[256];

    (void)state;
    assert_true(hostname_parse(BYTES("_Svc.1-A.Example."), &name));
    assert_string_equal(name.text, "_svc.1-a.example");
    assert_int_equal(name.len, 16);
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_false(hostname_parse(span_str(bad[i]), &name));
    for (int c = 0; c < 256; c++)
        assert_int_equal(hostname_parse(span_of((uint8_t[]){'a', c, 'b'}, 3), &name),
                         c && strchr("abcdefghijklmnopqrstuvwxyz0123456789-_.", ascii_lower(c)));
    memset(text, 'a', sizeof(text));
    assert_true(hostname_parse(span_of(text, 63), &name));
    assert_false(hostname_parse(span_of(text, 64), &name));
    text[63] = text[127] = text[191] = '.';
    assert_true(hostname_parse(span_of(text, 253), &name));
    assert_false(hostname_parse(span_of(text, 254), &name));
}

static void escaping_keeps_only_harmless_text(void **state)
{
    struct rng rng = {1};

    (void)state;
    assert_string_equal(quoted(BYTES("b\u00fc\U0001F600")).text, "b\u00fc\U0001F600");
    assert_string_equal(quoted(BYTES("\0\n\x1b\x7f\xc2\x9b")).text,
                        "\\x00\\x0a\\x1b\\x7f\\xc2\\x9b");
    assert_string_equal(quoted(BYTES("\xe2\x80\x8f")).text, "\\xe2\\x80\\x8f");
    assert_string_equal(quoted(BYTES("\xc0\xaf\xed\xa0\x80")).text, "\\xc0\\xaf\\xed\\xa0\\x80");
    assert_string_equal(quoted(BYTES("\xf4\x90\x80\x80\xe2")).text, "\\xf4\\x90\\x80\\x80\\xe2");
    for (int round = 0; round < 5000; round++) {
        size_t size = 8 + rng_below(&rng, 40);
        char noise[16], out[48], again[64];

        for (size_t i = 0; i < sizeof(noise); i++)
            noise[i] = (char)rng_below(&rng, 256);
        text_escape(span_of(noise, sizeof(noise)), out, size);
        assert_true(strlen(out) < size);
        text_escape(span_str(out), again, sizeof(again));
        assert_string_equal(out, again);
    }
}

static void errors_gain_context(void **state)
{
    struct error err;

    (void)state;
    errno = ENOENT;
    assert_false(fail_errno(&err, "open %d", 1) || fail_within(&err, "start"));
    assert_string_equal(err.message, "start: open 1: No such file or directory");
    assert_true(err.kind == ERROR_SYSTEM && err.number == ENOENT);
    for (int i = 0; i < 500; i++)
        error_prefix(&err, "x");
    assert_int_equal(strlen(err.message), sizeof(err.message) - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_split_and_trim),
        cmocka_unit_test(numbers_never_wrap),
        cmocka_unit_test(a_failed_read_consumes_nothing),
        cmocka_unit_test(overflow_sticks),
        cmocka_unit_test(numbers_and_times_are_written_in_full),
        cmocka_unit_test(host_names_are_validated),
        cmocka_unit_test(escaping_keeps_only_harmless_text),
        cmocka_unit_test(errors_gain_context),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
