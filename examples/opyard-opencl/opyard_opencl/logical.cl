// An element of x is X_WORDS words of type X_WORD, and is true if any has a bit of X_MASK set.
// The same goes for y. COMBINE is the operator.

#define TRUTH(data, index, words, mask) \
    (((data[(index) * words] | data[(index) * words + words - 1]) & mask) != 0)

kernel void negate(long count, global uchar *out, global const X_WORD *x) {
    long i = get_global_id(0);
    if (i < count) out[i] = !TRUTH(x, i, X_WORDS, X_MASK);
}

#ifdef COMBINE
// For each axis from the last, `axes` holds its length, x's stride and y's stride.
kernel void combine(long count, global uchar *out, global const X_WORD *x, global const Y_WORD *y,
                    int rank, global const long *axes) {
    long i = get_global_id(0), rest = i, at_x = 0, at_y = 0;
    if (i >= count) return;
    for (int axis = 0; axis < rank; axis++, axes += 3) {
        at_x += rest % axes[0] * axes[1];
        at_y += rest % axes[0] * axes[2];
        rest /= axes[0];
    }
    out[i] = TRUTH(x, at_x, X_WORDS, X_MASK) COMBINE TRUTH(y, at_y, Y_WORDS, Y_MASK);
}
#endif
