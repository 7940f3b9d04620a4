/* Where a kernel has a result but ONNX Runtime may have another, it gives up, so that fallback.h
 * asks the runtime. Once that has proved impossible, its own result has to do. */
static int cannot_ask;

#define IS_IN_DOUBT(condition) ((condition) && !__atomic_load_n(&cannot_ask, __ATOMIC_RELAXED))

#define UNLESS_NAN(vector)                                                                         \
    __extension__({                                                                                \
        const mask is_nan = (vector) != (vector);                                                  \
        if (IS_IN_DOUBT(memcmp(&is_nan, &(const mask){0}, sizeof is_nan)))                         \
            return BAD_SHAPE;                                                                      \
        vector;                                                                                    \
    })
