#include "tests/fuzz/fuzz.h"

#include "base/text.h"

#define SEPARATOR "~~~"

/* libFuzzer calls the first two, and the linker puts the third in the place of file_read(). */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
char *__wrap_file_read(const char *path, size_t limit, size_t *len, struct error *err);

static struct span staged;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    return setenv("CMOCKA_TEST_ABORT", "1", 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (const struct part *part = PARTS; size >= 2 && part->letter; part++)
        if (data[0] == (uint8_t)part->letter)
            part->run(span_of(data + 2, size - 2), data[1]);
    return 0;
}

void stage_file(struct span bytes)
{
    staged = bytes;
}

char *__wrap_file_read(const char *path, size_t limit, size_t *len, struct error *err)
{
    struct span bytes = span_head(staged, limit);
    char *copy = calloc(1, bytes.len + 1);

    (void)path;
    (void)err;
    if (!copy)
        abort();
    *len = bytes.len;
    staged = span_str("0123456789abcdef0123456789abcdef\n");
    return memcpy(copy, bytes.data, bytes.len);
}

struct span next_section(struct span *rest)
{
    const uint8_t *at = memmem(rest->data, rest->len, SEPARATOR, strlen(SEPARATOR));
    struct span section = at ? span_head(*rest, (size_t)(at - rest->data)) : *rest;

    *rest = span_skip(*rest, section.len + strlen(SEPARATOR));
    return section;
}

void converse(struct stream *client, struct stream *server, struct span bytes, size_t size)
{
    while (bytes.len) {
        stream_drip(client, next_section(&bytes), size);
        stream_drip(server, next_section(&bytes), size);
        stream_send(client, BYTES(""));
    }
    stream_free(client);
    stream_free(server);
}

void assert_same_verdicts(const struct stream *a, const struct stream *b)
{
    assert_string_equal(a->names, b->names);
    assert_int_equal(a->passed, b->passed);
    assert_int_equal(a->last == STEP_REFUSE, b->last == STEP_REFUSE);
}

void assert_same_bytes(struct span a, struct span b)
{
    if (!span_equal(a, b))
        fail_msg("\"%s\" is not \"%s\"", quoted(a).text, quoted(b).text);
}

void assert_printable(const char *text)
{
    struct cursor in = cursor_of(span_str(text));
    uint32_t c;

    while (!cursor_done(&in))
        if (!cursor_utf8(&in, &c) || c < ' ' || (c >= 0x7f && c < 0xa0))
            fail_msg("not printable: %s", text);
}
