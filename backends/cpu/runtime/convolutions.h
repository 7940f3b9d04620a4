/* Convolutions of images that lie with their channels last. Each pixel starts on a cache line, so
 * whole vectors are read and written, and lanes past the last channel hold anything. */

/* ---- Memory ---------------------------------------------------------------------------------- */

typedef struct {
    void *start;
    int64_t floats;
    int slot; /* of the buffer that is in it, or 0 */
} block;

/* A kernel's buffers: those that it was given, then those that lie in blocks of its host's. */
typedef struct {
    const pool *host;
    void *buffers[MOST_TENSORS];
    block blocks[MOST_TENSORS], *end;
} workspace;

INLINE void *on_line(void *start)
{
    return (char *)start + (-(uintptr_t)start & 63);
}

/* The smallest spare block that is large enough, or else a new one. */
SELDOM int take(workspace *space, int slot, int64_t floats)
{
    const pool *host = space->host;
    block *best = space->end;

    for (block *b = space->blocks; b < space->end; b++)
        if (!b->slot && b->floats >= floats && (best == space->end || b->floats < best->floats))
            best = b;
    if (best == space->end) {
        *best = (block){(uint64_t)floats >> 60
                            ? NULL
                            : host->allocate(host->context, (size_t)floats * sizeof(float) + 64),
                        floats};
        if (!best->start)
            return NO_MEMORY;
        space->end++;
    }
    best->slot = slot;
    space->buffers[slot] = on_line(best->start);
    return DONE;
}

SELDOM void give_back(workspace *space, int slot)
{
    for (block *b = space->blocks; b < space->end; b++)
        if (b->slot == slot)
            b->slot = 0;
}

SELDOM void release_blocks(workspace *space)
{
    for (block *b = space->blocks; b < space->end; b++)
        space->host->release(space->host->context, b->start);
}

#define WORKSPACE(name, host, given, count)                                                        \
    __attribute__((cleanup(release_blocks))) workspace name = {host, .end = name.blocks};          \
    memcpy(name.buffers, given, (count) * sizeof *name.buffers)

/* ---- Windows and tiles ----------------------------------------------------------------------- */

/* How a window moves along one axis: over `size` pixels that lie `step` apart, to `count` places.
 */
typedef struct {
    int64_t size, count, taps, stride, dilation, padding, step;
} window;

typedef struct {
    int64_t first, end;
} range;

/* Those that do not fall on the padding. */
INLINE range taps_at(const window *w, int64_t place)
{
    int64_t start = place * w->stride - w->padding;
    range taps = {0, w->taps};

    while (taps.first < taps.end && start + taps.first * w->dilation < 0)
        taps.first++;
    while (taps.first < taps.end && start + (taps.end - 1) * w->dilation >= w->size)
        taps.end--;
    return taps;
}

INLINE int64_t offset_of(const window *w, int64_t place, int64_t tap)
{
    return (place * w->stride - w->padding + tap * w->dilation) * w->step;
}

/* Into the L2 cache. The address is an integer, since it may lie past the end. */
#define FETCH(address) __builtin_prefetch((const void *)(address), 0, 2)
/* Hides how a value came about. A compiler would work out all addresses ahead, and spill them. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

/* Part of a result. Its pixels count row after row. */
typedef struct {
    int64_t image, pixel, end_pixel, channel, end_channel;
    int64_t onward; /* how far on the next tile lies, in the result */
} tile;

INLINE int lanes_from(int64_t channel, int64_t channels)
{
    return channels % LANES ? (int)least(LANES, channels - channel) : LANES;
}

typedef struct convolution convolution;
typedef struct patch patch;

/* `input` and `result` are those of the tile's image. */
typedef void method(const convolution *c, const float *input, float *result, const tile *part);

struct convolution {
    method *compute; /* NULL if the epilogue is all */
    int64_t images, channels, filters;
    window down, across;
    int64_t image_step, channel_step; /* in the input */
    int64_t result_step, pitch;       /* between the images and the pixels of the result */
    int input, result, weights, bias; /* slots of the workspace */
    void (*slide)(const convolution *c, const patch *p); /* of a depthwise one */
    int (*epilogue)(const int64_t *restrict size, void *const *buffers, const tile *part);

    /* Makes the input a part at a time, in memory of each thread's own; or NULL. */
    convolution *source;

    const float *packed, *biases;
    int64_t tile_pixels, tile_channels;
    int64_t band, strip; /* the pixels and the channels that a thread takes at once */
    int64_t most_held;   /* pixels of the source's */
};

INLINE f32v bias_at(const convolution *c, int64_t channel)
{
    return c->biases ? load_f32(c->biases + channel, 1, lanes_from(channel, c->filters)) : all(0);
}

/* ---- Dense convolutions ---------------------------------------------------------------------- */

/* Weights are packed in panels of so many vectors of filters. */
enum { PANEL_VECTORS = 3 };
#if defined(FOR_AVX512) || defined(__aarch64__)
#define MOST_PIXELS(vectors) 8
#else
#define MOST_PIXELS(vectors) ((vectors) == 3 ? 4 : (vectors) == 2 ? 6 : 8)
#endif

/* Neighbours in a row whose windows have the same taps inside the image, and one panel. */
typedef struct {
    f32v bias[PANEL_VECTORS];
    const float *input;  /* at the first of those taps */
    const f32v *weights; /* likewise */
    float *result;
    int64_t rows, columns; /* of the taps */
} stretch;

/* For the low lanes alone. Some CPUs work through 512 bits in two halves, and 24 or 40 filters are
 * usual. */
INLINE f32v multiply_add_half(f32v a, f32v b, f32v c)
{
#if defined(FOR_AVX512)
    __asm__("vfmadd231ps {%t1, %t2, %t0|%t0, %t2, %t1}" : "+v"(c) : "v"(a), "v"(b));
    return c;
#else
    return multiply_add(a, b, c);
#endif
}

/* Works out the first pixels of the stretch, and moves it on. */
INLINE void dense_pixels(const convolution *c, stretch *s, int pixels, int vectors, int is_halved)
{
    const int64_t apart = c->across.stride * c->across.step, step = c->channel_step;
    const int64_t pitch = c->pitch, length = c->channels * vectors;
    float *to = s->result;
    f32v sums[8][PANEL_VECTORS];

#pragma GCC unroll 24
    for (int i = 0; i < pixels * vectors; i++)
        sums[i / vectors][i % vectors] = s->bias[i % vectors];
    for (int64_t y = 0; y < s->rows; y++) {
        const float *tap = s->input + y * c->down.dilation * c->down.step;

        for (int64_t x = 0; x < s->columns; x++, tap += c->across.dilation * c->across.step) {
            const f32v *weights = s->weights + (y * c->across.taps + x) * length,
                       *end = weights + length;
            const float *from = tap;

            /* Only a few channels lie apart, and their next rows are in no cache yet. */
            if (x == 0 && step > 1)
                for (int64_t channel = 0; channel < c->channels; channel++)
                    FETCH((uintptr_t)from +
                          (uintptr_t)(channel * step + c->down.stride * c->down.step) *
                              sizeof *from);
            do {
                if (pixels <= 2) {
#pragma GCC unroll 3
                    for (int v = 0; v < vectors; v++)
                        FETCH((uintptr_t)(weights + v) + 4096);
                }
#pragma GCC unroll 24
                for (int i = 0; i < pixels * vectors; i++) {
                    f32v *sum = &sums[i / vectors][i % vectors],
                         factor = all(from[i / vectors * apart]);

                    *sum = is_halved && i % vectors == vectors - 1
                               ? multiply_add_half(factor, weights[i % vectors], *sum)
                               : multiply_add(factor, weights[i % vectors], *sum);
                }
                from += step;
            } while ((weights += vectors) < end);
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < pixels; i++, to += pitch) {
        OPAQUE(to);
#pragma GCC unroll 3
        for (int v = 0; v < vectors; v++)
            ((f32v *)to)[v] = sums[i][v];
    }
    s->input += pixels * apart;
    s->result = to;
}

typedef void pixels_function(const convolution *c, stretch *s, int64_t times);

#define DENSE_PIXELS(name, pixels, vectors, is_halved)                                             \
    SELDOM void name(const convolution *c, stretch *s, int64_t times)                              \
    {                                                                                              \
        for (; times > 0; times--)                                                                 \
            dense_pixels(c, s, pixels, vectors, is_halved);                                        \
    }
#define DENSE_PANEL(vectors)                                                                       \
    DENSE_PIXELS(most_##vectors, MOST_PIXELS(vectors), vectors, 0)                                 \
    DENSE_PIXELS(fewer_##vectors, MOST_PIXELS(vectors) - 1, vectors, 0)                            \
    DENSE_PIXELS(two_##vectors, 2, vectors, 0)                                                     \
    DENSE_PIXELS(one_##vectors, 1, vectors, 0)                                                     \
    DENSE_PIXELS(halved_##vectors, MOST_PIXELS(vectors), vectors, 1)
#define FUNCTIONS_OF(vectors)                                                                      \
    {                                                                                              \
        most_##vectors, fewer_##vectors, two_##vectors, one_##vectors                              \
    }

DENSE_PANEL(1)
DENSE_PANEL(2)
DENSE_PANEL(3)

/* A few pixels alone leave most registers idle, so 49 go as seven sevens. */
INLINE void dense_stretch(const convolution *c, stretch *s, int64_t count, int64_t filters)
{
    static pixels_function *const functions[][4] = {FUNCTIONS_OF(1), FUNCTIONS_OF(2),
                                                    FUNCTIONS_OF(3)};
    const int64_t vectors = blocks_of(filters, LANES), full = MOST_PIXELS(vectors);
    const int64_t shorter = least(blocks_of(count, full) * full - count, count / (full - 1));
    const int64_t rest = count - shorter * (full - 1);
    int64_t times[] = {rest / full, shorter, rest % full / 2, rest % full % 2};

    if (LANES == 16 && vectors > 1 && vectors * LANES - filters >= LANES / 2) {
        (vectors == 2 ? halved_2 : halved_3)(c, s, times[0]);
        times[0] = 0;
    }
    for (int i = 0; i < 4; i++)
        if (times[i])
            functions[vectors - 1][i](c, s, times[i]);
}

SELDOM void dense(const convolution *c, const float *input, float *result, const tile *part)
{
    const window *down = &c->down, *across = &c->across;
    const int64_t vectors = blocks_of(part->end_channel - part->channel, LANES);
    const int64_t depth = down->taps * across->taps * c->channels;
    /* From this column on, the window passes the end of the row. */
    const int64_t edge = least(across->count, blocks_of(across->size + across->padding -
                                                            (across->taps - 1) * across->dilation,
                                                        across->stride));
    const f32v *panel = (const f32v *)(c->packed + part->channel * depth);
    stretch s = {.result = result + part->pixel * c->pitch + part->channel};

    for (int64_t v = 0; v < vectors; v++)
        s.bias[v] = bias_at(c, part->channel + v * LANES);
    for (int64_t pixel = part->pixel, count; pixel < part->end_pixel; pixel += count) {
        int64_t row = pixel / across->count, column = pixel % across->count;
        range y = taps_at(down, row), x = taps_at(across, column);

        s.columns = x.end - x.first;
        s.rows = s.columns ? y.end - y.first : 0;
        s.input = input +
                  (s.rows ? offset_of(down, row, y.first) + offset_of(across, column, x.first) : 0);
        s.weights =
            panel + (s.rows ? (y.first * across->taps + x.first) * c->channels * vectors : 0);
        count = s.columns == across->taps ? least(part->end_pixel - pixel, edge - column) : 1;
        dense_stretch(c, &s, count, part->end_channel - part->channel);
    }
}

/* ---- Depthwise convolutions ------------------------------------------------------------------ */

/* Up to 8 neighbours in a row, in some channels. */
struct patch {
    uintptr_t input; /* at the first tap in the image's rows; its column may lie in the padding */
    const f32v *weights; /* likewise */
    float *result;
    int64_t rows, start, count; /* of the taps; that column; of the pixels */
    int64_t channel, end_channel;
};

INLINE f32v pixel_at(uintptr_t address)
{
    /* Unless it is volatile, GCC loads it again for each tap. */
    return *(const volatile f32v *)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* One row of the window. It loads each pixel once, if that has a bit in `inside`. */
INLINE void slide_row(f32v *sums, uintptr_t at, uintptr_t step, uint32_t inside,
                      const f32v *weights, int pixels, int taps, int stride)
{
    f32v held[7];

    OPAQUE(inside);
#pragma GCC unroll 7
    for (int tap = 0; tap < taps; tap++)
        held[tap] = weights[tap];
#pragma GCC unroll 21
    for (int i = 0; i < (pixels - 1) * stride + taps; i++, at += step) {
        OPAQUE(at);
        if (__builtin_expect(!(inside >> i & 1), 0))
            continue;

        f32v value = pixel_at(at);

#pragma GCC unroll 7
        for (int tap = 0; tap < taps; tap++)
            if (i >= tap && (i - tap) % stride == 0 && (i - tap) / stride < pixels)
                sums[(i - tap) / stride] = multiply_add(value, held[tap], sums[(i - tap) / stride]);
    }
}

/* The same for any window. */
INLINE void gather_row(f32v *sums, uintptr_t at, uintptr_t step, int64_t start, const f32v *weights,
                       const window *w)
{
    for (int64_t tap = 0; tap < w->taps; tap++) {
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) {
            int64_t column = i * w->stride + tap * w->dilation;

            if ((uint64_t)(start + column) < (uint64_t)w->size)
                sums[i] =
                    multiply_add(pixel_at(at + (uintptr_t)column * step), weights[tap], sums[i]);
        }
    }
}

/* With 0 `taps` the window is any. */
INLINE void slide_patch(const convolution *c, const patch *p, int pixels, int taps, int stride)
{
    const uintptr_t step = (uintptr_t)c->across.step * sizeof(float);
    const uintptr_t down = (uintptr_t)(c->down.dilation * c->down.step) * sizeof(float);
    const uint32_t inside = (uint32_t)(~0ULL << least(32, most(0, -p->start))) &
                            ~(uint32_t)(~0ULL << least(32, most(0, c->across.size - p->start)));
    const int64_t width = taps ? taps : c->across.taps, pitch = c->pitch, count = p->count;

    for (int64_t channel = p->channel; channel < p->end_channel; channel += LANES) {
        const f32v *weights = p->weights + channel / LANES * c->down.taps * width;
        uintptr_t at = p->input + (uintptr_t)channel * sizeof(float);
        float *to = p->result + channel;
        f32v sums[8], bias = bias_at(c, channel);

#pragma GCC unroll 8
        for (int i = 0; i < pixels; i++)
            sums[i] = bias;
        for (int64_t y = p->rows; y > 0; y--, at += down, weights += width) {
            if (taps)
                slide_row(sums, at, step, inside, weights, pixels, taps, stride);
            else
                gather_row(sums, at, step, p->start, weights, &c->across);
        }
#pragma GCC unroll 8
        for (int i = 0; i < pixels; i++) {
            if (__builtin_expect(i < count, 1))
                *(f32v *)to = sums[i];
            to += i + 1 < count ? pitch : 0;
            OPAQUE(to);
        }
    }
}

#define SLIDE(taps, stride)                                                                        \
    SELDOM void slide_##taps##_##stride(const convolution *c, const patch *p)                      \
    {                                                                                              \
        if (p->count < 8)                                                                          \
            slide_patch(c, p, 7, taps, stride);                                                    \
        else                                                                                       \
            slide_patch(c, p, 8, taps, stride);                                                    \
    }

SLIDE(3, 1)
SLIDE(3, 2)
SLIDE(5, 1)
SLIDE(5, 2)
SLIDE(7, 1)
SLIDE(7, 2)

SELDOM void slide_any(const convolution *c, const patch *p)
{
    slide_patch(c, p, 8, 0, 0);
}

/* A tile has whole rows. */
SELDOM void depthwise(const convolution *c, const float *input, float *result, const tile *part)
{
    const window *down = &c->down, *across = &c->across;
    const int64_t patches = blocks_of(across->count, 8), each = across->count / patches;
    patch p = {.channel = part->channel, .end_channel = part->end_channel};

    for (int64_t row = part->pixel / across->count; row * across->count < part->end_pixel; row++) {
        range y = taps_at(down, row);

        p.rows = y.end - y.first;
        p.weights = (const f32v *)c->packed + y.first * across->taps;
        for (int64_t i = 0, column = 0; i < patches; i++, column += p.count) {
            p.count = each + (i < across->count - each * patches);
            p.start = column * across->stride - across->padding;
            p.input =
                (uintptr_t)input +
                (uintptr_t)(offset_of(down, row, y.first) + p.start * across->step) * sizeof *input;
            p.result = result + (row * across->count + column) * c->pitch;
            c->slide(c, &p);
        }
    }
}

/* ---- Sums over all pixels -------------------------------------------------------------------- */

enum { STRIP_CHANNELS = 48 }; /* of these, and of depthwise convolutions */

/* Every few pixels the sums are carried into f64. */
SELDOM void pooled(const convolution *c, const float *input, float *result, const tile *part)
{
    enum { RUN_PIXELS = 32 };
    const int64_t pixels = c->down.size * c->across.size, step = c->across.step;
    const int64_t vectors = blocks_of(part->end_channel - part->channel, LANES);
    f64v totals[STRIP_CHANNELS / LANES] = {0};

    for (int64_t first = 0; first < pixels; first += RUN_PIXELS) {
        for (int64_t v = 0; v < vectors; v++) {
            const float *from = input + first * step + part->channel + v * LANES;
            int64_t left = least(RUN_PIXELS, pixels - first);
            f32v even = all(0), odd = all(0);

            for (int64_t i = 0; i + 1 < left; i += 2) {
                even += *(const f32v *)(from + i * step);
                odd += *(const f32v *)(from + (i + 1) * step);
            }
            if (left % 2)
                even += *(const f32v *)(from + (left - 1) * step);
            totals[v] = f64_add(totals[v], widen(even + odd));
        }
    }
    for (int64_t v = 0; v < vectors; v++)
        ((f32v *)(result + part->channel))[v] = narrow(totals[v]);
}

/* ---- A whole convolution --------------------------------------------------------------------- */

/* In panels of `breadth` filters, each by tap, then channel, then filter. Yields whether all of the
 * weights are finite. */
SELDOM int pack(float *to, const float *weights, int64_t filters, int64_t channels, int64_t taps,
                int64_t breadth)
{
    int is_finite = 1;

    for (int64_t first = 0; first < filters; first += breadth) {
        int64_t end = first + least(breadth, blocks_of(filters - first, LANES) * LANES);

        for (int64_t tap = 0; tap < taps; tap++) {
            for (int64_t channel = 0; channel < channels; channel++) {
                for (int64_t filter = first; filter < end; filter++, to++) {
                    *to =
                        filter < filters ? weights[(filter * channels + channel) * taps + tap] : 0;
                    is_finite &= fabsf(*to) < INFINITY;
                }
            }
        }
    }
    return is_finite;
}

/* On a node's first run, so they are those of its session. Of runs that overlap, the first wins. */
SELDOM int find_packed(const workspace *space, convolution *c)
{
    void **kept = &space->host->kept[c->result], *packed = __atomic_load_n(kept, __ATOMIC_ACQUIRE);

    if (!packed) {
        int64_t channels = c->compute == dense ? c->channels : 1;
        int64_t taps = c->down.taps * c->across.taps;
        void *own = malloc((size_t)((c->filters + LANES) * channels * taps) * sizeof(float) + 64);

        if (!own)
            return NO_MEMORY;
        /* Whether the runtime multiplies its padding by such a weight depends on its layout. */
        if (IS_IN_DOUBT(!pack(on_line(own), space->buffers[c->weights], c->filters, channels, taps,
                              c->compute == dense ? c->tile_channels : LANES))) {
            free(own);
            return BAD_SHAPE;
        }
        if (__atomic_compare_exchange_n(kept, &packed, own, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            packed = own;
        else
            free(own);
    }
    c->packed = on_line(packed);
    return DONE;
}

/* Works through part of a result in tiles that the L1 cache holds until their epilogue has run. */
SELDOM int sweep(const convolution *c, const int64_t *size, void *const *buffers, tile whole)
{
    const float *input = (const float *)buffers[c->input] + whole.image * c->image_step;
    float *result = (float *)buffers[c->result] + whole.image * c->result_step;

    for (int64_t pixel = whole.pixel; pixel < whole.end_pixel; pixel += c->tile_pixels) {
        for (int64_t channel = whole.channel; channel < whole.end_channel;
             channel += c->tile_channels) {
            tile part = {whole.image, pixel, least(whole.end_pixel, pixel + c->tile_pixels),
                         channel, least(whole.end_channel, channel + c->tile_channels)};

            part.onward = c->compute == dense && c->result_step && part.end_channel < c->filters
                              ? c->tile_channels
                              : c->tile_pixels * c->pitch;
            if (c->compute)
                c->compute(c, input, result, &part);
            if (c->epilogue)
                TRY(c->epilogue(size, buffers, &part));
        }
    }
    return DONE;
}

/* The part of the input that part of the result reads. */
INLINE tile needed_for(const convolution *c, tile part)
{
    const window *w = &c->down;

    if (c->compute == dense)
        return (tile){part.image, part.pixel, part.end_pixel, 0, c->channels};

    int64_t first = part.pixel / c->across.count * w->stride - w->padding;
    int64_t last = (part.end_pixel / c->across.count - 1) * w->stride - w->padding +
                   (w->taps - 1) * w->dilation;

    part.pixel = least(w->size, most(0, first)) * c->across.size;
    part.end_pixel = least(w->size, most(0, last + 1)) * c->across.size;
    return part;
}

/* Has the source make what is `needed` in `memory`, but for what that holds already. The input's
 * buffer is then where it would be if all of it lay around that. */
INLINE int refill(const convolution *c, const int64_t *size, void **buffers, float *memory,
                  tile *held, tile needed)
{
    const int64_t pitch = c->across.step;
    tile missing = needed;

    if (held->image == needed.image && held->channel == needed.channel &&
        held->end_pixel > needed.pixel) {
        missing.pixel = held->end_pixel;
        if (held->pixel < needed.pixel)
            memmove(memory, memory + (needed.pixel - held->pixel) * pitch,
                    (size_t)((held->end_pixel - needed.pixel) * pitch) * sizeof *memory);
    }
    *held = needed;
    buffers[c->input] = memory - needed.pixel * pitch - needed.channel;
    return sweep(c->source, size, buffers, missing);
}

/* A depthwise convolution goes down each strip in turn, since its bands overlap in the input. */
INLINE tile step_of(const convolution *c, const steps *step)
{
    int by_strips = c->compute == depthwise && c->source;
    int64_t pixel = step->at[1 + by_strips] * c->band, channel = step->at[2 - by_strips] * c->strip;

    return (tile){step->at[0], pixel, least(c->down.count * c->across.count, pixel + c->band),
                  channel, least(c->filters, channel + c->strip)};
}

SELDOM int convolve_share(const int64_t *restrict size, void *const *job, const steps *share)
{
    const convolution *c = job[0];
    void *buffers[MOST_TENSORS];
    tile held = {-1};
    SCRATCH(memory, c->source ? c->most_held * c->across.step : 0);

    memcpy(buffers, job[1], sizeof buffers);
    for (steps step = *share; step.left > 0; advance(&step, 3)) {
        tile part = step_of(c, &step);

        if (c->source)
            TRY(refill(c, size, buffers, memory, &held, needed_for(c, part)));
        TRY(sweep(c, size, buffers, part));
    }
    return DONE;
}

INLINE int is_pointwise(const window *w)
{
    return w->taps == 1 && w->stride == 1 && w->count == w->size;
}

/* Picks its tiles, and finds its weights. */
SELDOM int prepare(const workspace *space, convolution *c)
{
    enum { TILE_PIXELS = 72 };

    c->biases = c->bias ? space->buffers[c->bias] : NULL;
    if (!c->compute) {
        c->tile_pixels = TILE_PIXELS;
        c->tile_channels = c->filters;
        return DONE;
    }
    c->tile_pixels = c->compute == dense
                         ? TILE_PIXELS
                         : blocks_of(TILE_PIXELS / 2, c->across.count) * c->across.count;
    c->tile_channels = c->compute == dense ? PANEL_VECTORS * LANES : STRIP_CHANNELS;
    if (c->compute == dense && is_pointwise(&c->down) && is_pointwise(&c->across)) {
        c->across.size = c->across.count *= c->down.count;
        c->down.size = c->down.count = 1;
    }
    return c->compute == pooled ? DONE : find_packed(space, c);
}

/* Multiply-adds for one element of the result. */
INLINE int64_t depth_of(const convolution *c)
{
    return c->down.taps * c->across.taps * (c->compute == dense ? c->channels : 1);
}

SELDOM int convolve(workspace *space, const int64_t *size, convolution *c)
{
    enum {
        BAND_PIXELS = 1024, /* of an input that stays in the L2 cache */
        LOAD_WORK = 8,      /* a weight from memory takes as long as so many pixels do */
        EPILOGUE_WORK = 16,
    };
    const int64_t pixels = c->down.count * c->across.count;
    int64_t each = depth_of(c) + (c->epilogue ? EPILOGUE_WORK : 0);
    nest loops = {convolve_share, 3, {c->images}};

    TRY(prepare(space, c));
    if (c->source)
        TRY(prepare(space, c->source));
    c->most_held = c->band = c->tile_pixels;
    c->strip = c->tile_channels;

    int by_strips = c->compute == depthwise && c->source;

    if (by_strips) {
        int64_t rows = blocks_of(BAND_PIXELS, c->across.size * c->down.stride);

        rows = blocks_of(c->down.count, blocks_of(c->down.count, rows));
        c->band = rows * c->across.count;
        c->most_held = least(c->down.size, (rows - 1) * c->down.stride +
                                               (c->down.taps - 1) * c->down.dilation + 1) *
                       c->across.size;
        each += depth_of(c->source) * c->down.stride * c->across.stride;
    }
    loops.extents[1 + by_strips] = blocks_of(pixels, c->band);
    loops.extents[2 - by_strips] = blocks_of(c->filters, c->strip);
    loops.work = (least(pixels, c->band) + LOAD_WORK) * least(c->filters, c->strip) * each;
    return launch(space->host, size, (void *const[]){c, space->buffers}, &loops);
}
