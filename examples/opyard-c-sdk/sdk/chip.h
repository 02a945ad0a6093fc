// The SDK of an imaginary accelerator. Its memory is the host's, and each queue is a thread.
// Any thread may call any function.
#ifndef CHIP_H
#define CHIP_H

#include <stdbool.h>
#include <stddef.h>

typedef enum { CHIP_OK, CHIP_OUT_OF_MEMORY, CHIP_INVALID_ARGUMENT } chip_status;
typedef struct chip_buffer chip_buffer;
typedef struct chip_queue chip_queue;
typedef struct chip_event chip_event;

int chip_device_count(void);
chip_status chip_memory_info(int device, size_t *used, size_t *peak, size_t *capacity);
// Waits for all of the device's queues.
chip_status chip_synchronize(int device);

chip_status chip_allocate(int device, size_t bytes, chip_buffer **buffer);
// The memory stays until the commands that use it have run.
void chip_free(chip_buffer *buffer);

// A queue runs its commands in order, and is not ordered with other queues.
chip_status chip_queue_create(int device, chip_queue **queue);
// The commands that are queued still run.
void chip_queue_destroy(chip_queue *queue);

// The event happens when the commands that are now queued have run.
chip_status chip_event_record(chip_queue *queue, chip_event **event);
// Later commands of the queue wait for the event.
chip_status chip_queue_wait(chip_queue *queue, chip_event *event);
bool chip_event_query(chip_event *event, bool wait);
void chip_event_destroy(chip_event *event);

// An upload is done on return. The other copies are queued.
chip_status chip_upload(chip_buffer *target, const void *host, size_t bytes);
chip_status chip_download(chip_queue *queue, void *host, chip_buffer *source, size_t bytes,
                          bool wait);
chip_status chip_copy(chip_queue *queue, chip_buffer *target, chip_buffer *source);

// The kernels are queued, and work on float32 in row-major order.
// out[i] = x[i] + y[i % y_count], and likewise for the product.
chip_status chip_add(chip_queue *queue, chip_buffer *out, chip_buffer *x, chip_buffer *y,
                     size_t count, size_t y_count);
chip_status chip_multiply(chip_queue *queue, chip_buffer *out, chip_buffer *x, chip_buffer *y,
                          size_t count, size_t y_count);
chip_status chip_silu(chip_queue *queue, chip_buffer *out, chip_buffer *x, size_t count);
// Copies the rows of x that the int64 indices name.
chip_status chip_gather(chip_queue *queue, chip_buffer *out, chip_buffer *x, chip_buffer *index,
                        size_t rows, size_t columns);
// The weight may be NULL.
chip_status chip_rms_norm(chip_queue *queue, chip_buffer *out, chip_buffer *x, chip_buffer *weight,
                          size_t rows, size_t columns, double epsilon);
// out[rows, columns] = x[rows, depth] @ weight[columns, depth].T + bias. The bias may be NULL.
chip_status chip_linear(chip_queue *queue, chip_buffer *out, chip_buffer *x, chip_buffer *weight,
                        chip_buffer *bias, size_t rows, size_t columns, size_t depth);

#endif
