// IN, SCALE and OUT are the tensors' types, and ZERO the zero point's if there is one.
// Arithmetic is in WORK, whose greatest value is WORK_MAX. OUT_MAX is set for a float OUT.

#define HEADROOM 0x1p64

// Unlike the built-in clamp, this keeps NaN, and the sign of a zero.
#define LIMIT(value, low, high) ((value) < (low) ? (low) : (value) > (high) ? (high) : (value))

double saturate(double value, double largest) {
    return isinf(value) ? value : LIMIT(value, -largest, largest);
}

WORK narrow(double value) { return (WORK)saturate(value, WORK_MAX); }

#ifndef ZERO
#define ZERO char
#define NO_ZERO
#endif

// Element i belongs to channel i / inner % scales. There are as many zero points, or one.
#define OPERANDS \
    long count, global OUT *out, global const IN *x, global const SCALE *scale, \
    global const ZERO *zero_point, long inner, long scales, long zero_points

#ifdef GRID_MANTISSA_BITS
WORK round_to_grid(WORK value, WORK qmax) {
    value = LIMIT(value, -qmax, qmax);
    int exponent = (int)fmax(logb(value), (WORK)GRID_LEAST_EXPONENT);
    WORK spacing = ldexp((WORK)1, exponent - GRID_MANTISSA_BITS);
    return rint(value / spacing) * spacing;
}
#endif

kernel void quantize(OPERANDS, int least, int greatest, int round_type) {
    long i = get_global_id(0), channel = i / inner % scales;
    if (i >= count) return;
    WORK value = x[i], peak = fabs(narrow(scale[channel])), qmin = least, qmax = greatest;
    // The reciprocal of a tiny scale would overflow, so both sides are raised by a power of two.
    if (peak > 0 && peak <= (WORK)1e-30) {
        peak *= 0x1p100f;
        value *= 0x1p100f;
    }
    WORK multiplier = qmax * (1 / (peak == 0 ? (WORK)1e-6 : peak));
#ifdef GRID_MANTISSA_BITS
    WORK code = round_to_grid(multiplier * value, qmax);
#else
    WORK code = round_type ? round(multiplier * LIMIT(value, -peak, peak))
                           : rint(multiplier * value);
#endif
#ifndef OUT_MAX
    if (isnan(code)) code = 0;
#endif
#ifndef NO_ZERO
    code += narrow(zero_point[channel % zero_points]);
#endif
    out[i] = (OUT)LIMIT(code, qmin, qmax);
}

#ifdef OUT_MAX
kernel void dequantize(OPERANDS, int qmax) {
    long i = get_global_id(0), channel = i / inner % scales;
    if (i >= count) return;
    WORK code = narrow(x[i]), peak = scale[channel], zero = 0;
#ifndef NO_ZERO
    zero = narrow(zero_point[channel % zero_points]);
#endif
    double value = (code - zero) * peak / (WORK)qmax;
    if (!isfinite(value) && isfinite(code)) {
        value = (code / HEADROOM - zero / HEADROOM) * peak / qmax * HEADROOM;
        value = LIMIT(value, -DBL_MAX, DBL_MAX);
    }
    out[i] = (OUT)saturate(value, OUT_MAX);
}
#endif
