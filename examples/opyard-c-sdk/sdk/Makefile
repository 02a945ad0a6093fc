CFLAGS ?= -O2 -Wall -Wextra

libchip.so: memory.c queues.c kernels.c chip.h internal.h
	$(CC) -std=c11 $(CFLAGS) -shared -fPIC -pthread -o $@ $(filter %.c,$^) -lm
