// The kernels. They are plain loops, and add up in double.
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "internal.h"

static void *operand(const command *work, int index) {
    return work->buffers[index] ? work->buffers[index]->data : NULL;
}

static void add(const command *work) {
    float *out = operand(work, 0), *x = operand(work, 1), *y = operand(work, 2);
    for (size_t i = 0; i < work->count; i++) out[i] = x[i] + y[i % work->y_count];
}

static void multiply(const command *work) {
    float *out = operand(work, 0), *x = operand(work, 1), *y = operand(work, 2);
    for (size_t i = 0; i < work->count; i++) out[i] = x[i] * y[i % work->y_count];
}

static void silu(const command *work) {
    float *out = operand(work, 0), *x = operand(work, 1);
    for (size_t i = 0; i < work->count; i++) out[i] = x[i] / (1 + exp(-x[i]));
}

static void gather(const command *work) {
    float *out = operand(work, 0), *x = operand(work, 1);
    int64_t *index = operand(work, 2);
    size_t columns = work->columns;
    for (size_t row = 0; row < work->rows; row++) {
        memcpy(out + row * columns, x + index[row] * columns, columns * sizeof *out);
    }
}

static double dot(const float *x, const float *y, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += (double)x[i] * y[i];
    return sum;
}

static void rms_norm(const command *work) {
    float *out = operand(work, 0), *x = operand(work, 1), *weight = operand(work, 2);
    size_t columns = work->columns;
    for (size_t row = 0; row < work->rows; row++, x += columns, out += columns) {
        double rms = sqrt(dot(x, x, columns) / columns + work->epsilon);
        for (size_t i = 0; i < columns; i++) out[i] = x[i] / rms * (weight ? weight[i] : 1);
    }
}

static void linear(const command *work) {
    float *out = operand(work, 0), *x = operand(work, 1);
    float *weight = operand(work, 2), *bias = operand(work, 3);
    size_t columns = work->columns, depth = work->depth;
    for (size_t row = 0; row < work->rows; row++, x += depth, out += columns) {
        for (size_t i = 0; i < columns; i++) {
            out[i] = dot(x, weight + i * depth, depth) + (bias ? bias[i] : 0);
        }
    }
}

chip_status chip_add(chip_queue *queue, chip_buffer *out, chip_buffer *x, chip_buffer *y,
                     size_t count, size_t y_count) {
    command work = {.run = add, .buffers = {out, x, y}, .count = count, .y_count = y_count};
    return submit(queue, work);
}

chip_status chip_multiply(chip_queue *queue, chip_buffer *out, chip_buffer *x, chip_buffer *y,
                          size_t count, size_t y_count) {
    command work = {.run = multiply, .buffers = {out, x, y}, .count = count, .y_count = y_count};
    return submit(queue, work);
}

chip_status chip_silu(chip_queue *queue, chip_buffer *out, chip_buffer *x, size_t count) {
    return submit(queue, (command){.run = silu, .buffers = {out, x}, .count = count});
}

chip_status chip_gather(chip_queue *queue, chip_buffer *out, chip_buffer *x, chip_buffer *index,
                        size_t rows, size_t columns) {
    command work = {.run = gather, .buffers = {out, x, index}, .rows = rows, .columns = columns};
    return submit(queue, work);
}

chip_status chip_rms_norm(chip_queue *queue, chip_buffer *out, chip_buffer *x, chip_buffer *weight,
                          size_t rows, size_t columns, double epsilon) {
    command work = {.run = rms_norm, .buffers = {out, x, weight}, .rows = rows, .columns = columns};
    work.epsilon = epsilon;
    return submit(queue, work);
}

chip_status chip_linear(chip_queue *queue, chip_buffer *out, chip_buffer *x, chip_buffer *weight,
                        chip_buffer *bias, size_t rows, size_t columns, size_t depth) {
    command work = {.run = linear, .buffers = {out, x, weight, bias}, .rows = rows};
    work.columns = columns;
    work.depth = depth;
    return submit(queue, work);
}
