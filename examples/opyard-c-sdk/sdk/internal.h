// What the SDK's own files share.
#ifndef CHIP_INTERNAL_H
#define CHIP_INTERNAL_H

#include <stdatomic.h>

#include "chip.h"

enum { DEVICE_COUNT = 2, MOST_BUFFERS = 4 };

// The caller holds one reference, and each queued command that uses the buffer holds another.
struct chip_buffer {
    atomic_int references;
    int device;
    size_t bytes;
    void *data;
};

typedef struct command command;
struct command {
    void (*run)(const command *);
    chip_buffer *buffers[MOST_BUFFERS];  // A kernel's output comes first.
    chip_event *event;
    void *host;
    size_t count, y_count;        // These are for copies and elementwise kernels,
    size_t rows, columns, depth;  // and these are for matrices.
    double epsilon;
    command *next;
};

static inline bool is_device(int device) { return 0 <= device && device < DEVICE_COUNT; }

// Queues a copy of the command. It refuses buffers of another device than the queue's.
chip_status submit(chip_queue *queue, command work);
// The same, but it returns only when the command has run.
chip_status submit_and_wait(chip_queue *queue, command work);

#endif
