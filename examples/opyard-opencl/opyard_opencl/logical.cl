// An element is `size` bytes: one little-endian number of `width` bytes, or two if it is complex.
// `top` masks the last byte of each, which is how a float's sign is left out.
int truth(global const uchar *data, long index, int size, int width, int top) {
    int bits = 0;
    for (int k = 1; k <= size; k++) bits |= data[index * size + k - 1] & (k % width ? 0xFF : top);
    return bits != 0;
}

// Bit 2x + y of `table` is the result. For each axis from the last, `axes` holds its length, x's
// stride and y's stride.
kernel void combine(long count, global uchar *out, int table, int rank, global const long *axes,
                    global const uchar *x, int x_size, int x_width, int x_top,
                    global const uchar *y, int y_size, int y_width, int y_top) {
    long i = get_global_id(0), rest = i, at_x = 0, at_y = 0;
    if (i >= count) return;
    for (int axis = 0; axis < rank; axis++, axes += 3) {
        at_x += rest % axes[0] * axes[1];
        at_y += rest % axes[0] * axes[2];
        rest /= axes[0];
    }
    int row = 2 * truth(x, at_x, x_size, x_width, x_top) + truth(y, at_y, y_size, y_width, y_top);
    out[i] = table >> row & 1;
}
