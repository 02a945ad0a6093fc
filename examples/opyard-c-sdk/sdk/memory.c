// Buffers, and copies to, from and between them.
#include <stdlib.h>
#include <string.h>

#include "internal.h"

static const size_t CAPACITY = (size_t)4 << 30;
static atomic_size_t used_bytes[DEVICE_COUNT], peak_bytes[DEVICE_COUNT];

int chip_device_count(void) { return DEVICE_COUNT; }

chip_status chip_memory_info(int device, size_t *used, size_t *peak, size_t *capacity) {
    if (!is_device(device)) return CHIP_INVALID_ARGUMENT;
    *used = used_bytes[device];
    *peak = peak_bytes[device];
    *capacity = CAPACITY;
    return CHIP_OK;
}

static bool reserve(int device, size_t bytes) {
    size_t used = used_bytes[device], peak = peak_bytes[device];
    do {
        if (bytes > CAPACITY - used) return false;
    } while (!atomic_compare_exchange_weak(&used_bytes[device], &used, used + bytes));
    while (peak < used + bytes) {
        if (atomic_compare_exchange_weak(&peak_bytes[device], &peak, used + bytes)) break;
    }
    return true;
}

chip_status chip_allocate(int device, size_t bytes, chip_buffer **buffer) {
    if (!is_device(device)) return CHIP_INVALID_ARGUMENT;
    if (!reserve(device, bytes)) return CHIP_OUT_OF_MEMORY;
    // The data follows the record, in the same block.
    chip_buffer *block = malloc(sizeof *block + bytes);
    if (!block) {
        used_bytes[device] -= bytes;
        return CHIP_OUT_OF_MEMORY;
    }
    *block = (chip_buffer){.references = 1, .device = device, .bytes = bytes, .data = block + 1};
    *buffer = block;
    return CHIP_OK;
}

void chip_free(chip_buffer *buffer) {
    if (buffer && --buffer->references == 0) {
        used_bytes[buffer->device] -= buffer->bytes;
        free(buffer);
    }
}

chip_status chip_upload(chip_buffer *target, const void *host, size_t bytes) {
    if (bytes > target->bytes) return CHIP_INVALID_ARGUMENT;
    memcpy(target->data, host, bytes);
    return CHIP_OK;
}

static void download(const command *work) {
    memcpy(work->host, work->buffers[0]->data, work->count);
}

chip_status chip_download(chip_queue *queue, void *host, chip_buffer *source, size_t bytes,
                          bool wait) {
    if (bytes > source->bytes) return CHIP_INVALID_ARGUMENT;
    command work = {.run = download, .buffers = {source}, .host = host, .count = bytes};
    return wait ? submit_and_wait(queue, work) : submit(queue, work);
}

static void copy(const command *work) {
    memmove(work->buffers[0]->data, work->buffers[1]->data, work->buffers[0]->bytes);
}

chip_status chip_copy(chip_queue *queue, chip_buffer *target, chip_buffer *source) {
    if (target->bytes != source->bytes) return CHIP_INVALID_ARGUMENT;
    return submit(queue, (command){.run = copy, .buffers = {target, source}});
}
