// Each work-item sums RUN terms of type IN. With SQUARE, it first squares each in that type.
kernel void sum_runs(long count, global OUT *sums, global const IN *terms, long length) {
    long i = get_global_id(0);
    if (i >= count) return;
    double sum = 0;
    for (long k = i * RUN; k < min((i + 1) * RUN, length); k++) {
#ifdef SQUARE
        sum += (SQUARE)terms[k] * (SQUARE)terms[k];
#else
        sum += terms[k];
#endif
    }
    sums[i] = (OUT)sum;
}
