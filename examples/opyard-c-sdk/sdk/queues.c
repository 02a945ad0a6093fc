// Queues and events. One lock guards them all.
#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>

#include "internal.h"

struct chip_queue {
    int device;
    bool destroyed;
    command *first, *last;
    pthread_cond_t has_work;
};

struct chip_event {
    atomic_int references;
    bool happened;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
// This is signalled whenever a command ends.
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static size_t unfinished[DEVICE_COUNT];

// The queue's next command, or NULL once the queue is destroyed and empty.
static command *take(chip_queue *queue) {
    pthread_mutex_lock(&lock);
    while (!queue->first && !queue->destroyed) pthread_cond_wait(&queue->has_work, &lock);
    command *work = queue->first;
    if (work) queue->first = work->next;
    pthread_mutex_unlock(&lock);
    return work;
}

static void finish(chip_queue *queue, command *work) {
    for (int i = 0; i < MOST_BUFFERS; i++) chip_free(work->buffers[i]);
    pthread_mutex_lock(&lock);
    if (work->event) work->event->happened = true;
    unfinished[queue->device]--;
    pthread_cond_broadcast(&progress);
    pthread_mutex_unlock(&lock);
    chip_event_destroy(work->event);
    free(work);
}

static void *serve(void *argument) {
    chip_queue *queue = argument;
    fesetenv(FE_DFL_ENV);  // A thread inherits its creator's mode, which may flush subnormals.
    for (command *work = take(queue); work; work = take(queue)) {
        if (work->run) work->run(work);
        finish(queue, work);
    }
    pthread_cond_destroy(&queue->has_work);
    free(queue);
    return NULL;
}

chip_status chip_queue_create(int device, chip_queue **queue) {
    if (!is_device(device)) return CHIP_INVALID_ARGUMENT;
    chip_queue *made = malloc(sizeof *made);
    if (!made) return CHIP_OUT_OF_MEMORY;
    *made = (chip_queue){.device = device};
    pthread_cond_init(&made->has_work, NULL);
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, made) != 0) {
        pthread_cond_destroy(&made->has_work);
        free(made);
        return CHIP_OUT_OF_MEMORY;
    }
    pthread_detach(thread);
    *queue = made;
    return CHIP_OK;
}

void chip_queue_destroy(chip_queue *queue) {
    pthread_mutex_lock(&lock);
    queue->destroyed = true;
    pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&lock);
}

chip_status submit(chip_queue *queue, command work) {
    for (int i = 0; i < MOST_BUFFERS; i++) {
        chip_buffer *buffer = work.buffers[i];
        if (buffer && buffer->device != queue->device) return CHIP_INVALID_ARGUMENT;
    }
    command *queued = malloc(sizeof *queued);
    if (!queued) return CHIP_OUT_OF_MEMORY;
    *queued = work;
    for (int i = 0; i < MOST_BUFFERS; i++) {
        if (work.buffers[i]) work.buffers[i]->references++;
    }
    if (work.event) work.event->references++;

    pthread_mutex_lock(&lock);
    *(queue->first ? &queue->last->next : &queue->first) = queued;
    queue->last = queued;
    unfinished[queue->device]++;
    pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&lock);
    return CHIP_OK;
}

// Queues a command with a new event, which happens when the command has run.
static chip_status submit_with_event(chip_queue *queue, command work, chip_event **event) {
    work.event = malloc(sizeof *work.event);
    if (!work.event) return CHIP_OUT_OF_MEMORY;
    *work.event = (chip_event){.references = 1};
    chip_status status = submit(queue, work);
    if (status == CHIP_OK) {
        *event = work.event;
    } else {
        free(work.event);
    }
    return status;
}

chip_status submit_and_wait(chip_queue *queue, command work) {
    chip_event *event;
    chip_status status = submit_with_event(queue, work, &event);
    if (status == CHIP_OK) {
        chip_event_query(event, true);
        chip_event_destroy(event);
    }
    return status;
}

chip_status chip_event_record(chip_queue *queue, chip_event **event) {
    return submit_with_event(queue, (command){0}, event);
}

static void wait_for_event(const command *work) { chip_event_query(work->event, true); }

chip_status chip_queue_wait(chip_queue *queue, chip_event *event) {
    return submit(queue, (command){.run = wait_for_event, .event = event});
}

bool chip_event_query(chip_event *event, bool wait) {
    pthread_mutex_lock(&lock);
    while (wait && !event->happened) pthread_cond_wait(&progress, &lock);
    bool happened = event->happened;
    pthread_mutex_unlock(&lock);
    return happened;
}

void chip_event_destroy(chip_event *event) {
    if (event && --event->references == 0) free(event);
}

chip_status chip_synchronize(int device) {
    if (!is_device(device)) return CHIP_INVALID_ARGUMENT;
    pthread_mutex_lock(&lock);
    while (unfinished[device] > 0) pthread_cond_wait(&progress, &lock);
    pthread_mutex_unlock(&lock);
    return CHIP_OK;
}
