#include "proxy/inspect/fifo.h"

#define SIZE_MIN 256

static void wipe(const struct fifo *fifo, size_t count)
{
    if (fifo->wipes && count)
        explicit_bzero(fifo->data + fifo->start, count);
}

static bool grow(struct fifo *fifo, size_t wanted)
{
    size_t size = fifo->size ? 2 * fifo->size : SIZE_MIN;

    while (size < wanted)
        size *= 2;

    uint8_t *data = malloc(size);

    if (!data)
        return false;
    memcpy(data, fifo_span(fifo).data, fifo->len);
    wipe(fifo, fifo->len);
    free(fifo->data);
    fifo->data = data;
    fifo->size = size;
    return true;
}

uint8_t *fifo_reserve(struct fifo *fifo, size_t count)
{
    if (fifo->start + fifo->len + count <= fifo->size)
        return fifo->data + fifo->start + fifo->len;
    /* Bytes move to the front only past as many that were dropped, so each moves about once. */
    if (fifo->start >= fifo->len && fifo->len + count <= fifo->size) {
        memcpy(fifo->data, fifo->data + fifo->start, fifo->len);
        wipe(fifo, fifo->len);
    } else if (!grow(fifo, fifo->len + count)) {
        fifo->failed = true;
        return NULL;
    }
    fifo->start = 0;
    return fifo->data + fifo->len;
}

void fifo_put(struct fifo *fifo, struct span bytes)
{
    uint8_t *room = bytes.len ? fifo_reserve(fifo, bytes.len) : NULL;

    if (!room)
        return;
    memcpy(room, bytes.data, bytes.len);
    fifo->len += bytes.len;
}

void fifo_drop(struct fifo *fifo, size_t count)
{
    wipe(fifo, count);
    fifo->len -= count;
    fifo->start = fifo->len ? fifo->start + count : 0;
}

void fifo_trim(struct fifo *fifo)
{
    if (fifo->len)
        return;
    free(fifo->data);
    fifo->data = NULL;
    fifo->size = 0;
}

void fifo_free(struct fifo *fifo)
{
    fifo_empty(fifo);
    fifo_trim(fifo);
}
