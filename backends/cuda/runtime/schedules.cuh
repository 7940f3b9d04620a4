// Which thread takes which elements. The launcher defines BLOCK, SHARED_BYTES, Index, Unsigned,
// and for each nest the arguments of one of these templates; see layout.h.

__shared__ Piece<16> shared_memory[(SHARED_BYTES + 15) / 16];

#define EACH EACH_OF(V)
#define IS_ALIGNED(buffer) bool(Nest::ALIGNED >> (buffer) & 1)

enum Sharing { WHOLE, SPLIT, WALKED, CARRIED };

// From sm_90 on, a kernel may start while the one before it still runs. It then touches no memory
// until it has waited. A prefetch is no such touch: it only fills L2, through which every write
// goes, so even a weight that is still being written is read as it ends up.
#if __CUDA_ARCH__ >= 900
INLINE void prefetch(const void *address) { asm volatile("prefetch.L2 [%0];" ::"l"(address)); }

// The next kernel may start from here on, so it never overlaps more than this one.
INLINE void wait_for_earlier_kernels()
{
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
}
#elif defined __CUDACC__
INLINE void prefetch(const void *) {}
INLINE void wait_for_earlier_kernels() {}
#endif

// Divides `index` by `extent`, and returns the remainder.
INLINE Index take_digit(Index &index, Index extent)
{
    Index whole = index;

    index = Unsigned(whole) / Unsigned(extent);
    return whole - index * extent;
}

template <int LANES_, int TEAM, int STEPS, Sharing SHARING, unsigned long long ALIGNED_>
struct Map {
    static constexpr int LANES = LANES_, SLOTS = 1;
    static constexpr unsigned long long ALIGNED = ALIGNED_;
    Index block;

    INLINE Map(Index block) : block(block) {}

    template <class Body> INLINE void sweep(Index count, Body body)
    {
        UNROLL for (int step = 0; step < STEPS; step++) {
            Index at = ((block * STEPS + step) * BLOCK + Index(threadIdx.x)) * LANES;

            if (at < count)
                body(at, 0);
        }
    }
};

// A block takes WIDTH by HEIGHT elements. Operands that lie along the height are read along it, and
// turned in shared memory.
template <int LANES_, int WIDTH, int HEIGHT, Sharing SHARING, unsigned long long ALIGNED_>
struct Tile {
    static constexpr int LANES = LANES_, SLOTS = 1;
    static constexpr unsigned long long ALIGNED = ALIGNED_;
    Index width, height, left, top, rest;

    INLINE Tile(Index block, Index width, Index height) : width(width), height(height)
    {
        rest = block;
        left = take_digit(rest, (width + WIDTH - 1) / WIDTH) * WIDTH;
        top = take_digit(rest, (height + HEIGHT - 1) / HEIGHT) * HEIGHT;
    }

    template <bool IS_TURNED, class Body> INLINE void sweep(Body body)
    {
        constexpr int RUN = IS_TURNED ? HEIGHT : WIDTH;

        _Pragma("unroll 4") for (int at = threadIdx.x * LANES; at < WIDTH * HEIGHT;
                                 at += BLOCK * LANES) {
            Index x = left + (IS_TURNED ? at / RUN : at % RUN);
            Index y = top + (IS_TURNED ? at % RUN : at / RUN);

            if (x < width && y < height)
                body(x, y, 0);
        }
    }

    // `before` is the size of one element of each earlier operand. The padding spreads a row over
    // the banks.
    template <class T> INLINE T &cell(int before, Index x, Index y)
    {
        constexpr int PITCH = HEIGHT + (sizeof(T) < 4 ? 2 : 1);
        T *cells = (T *)((char *)shared_memory + before * (WIDTH * (HEIGHT + 2) + 3 & ~3));

        return cells[(x - left) * PITCH + (y - top)];
    }
};

// Joins the first COUNT values over a team, and leaves the totals with each member. Members are
// neighbours, or else teams are.
template <class How, int COUNT, int TEAM, bool ARE_INTERLEAVED, class T>
INLINE void join_team(T *values, int team, int member)
{
    constexpr int TEAMS = BLOCK / TEAM;
    constexpr int APART = ARE_INTERLEAVED ? TEAMS : 1; // threads from one member to the next
    constexpr int IN_WARP = APART >= 32 ? 1 : TEAM * APART > 32 ? 32 / APART : TEAM;
    constexpr int PARTS = TEAM / IN_WARP;
    T *cells = (T *)shared_memory;

    EACH_OF(COUNT) {
        UNROLL for (int bit = 1; bit < IN_WARP; bit *= 2)
            values[lane] = How::join(values[lane], __shfl_xor_sync(~0u, values[lane], bit * APART));
    }
    if constexpr (PARTS > 1) {
        if (member % IN_WARP == 0)
            EACH_OF(COUNT) cells[(lane * PARTS + member / IN_WARP) * TEAMS + team] = values[lane];
        __syncthreads();
        EACH_OF(COUNT) {
            values[lane] = cells[lane * PARTS * TEAMS + team];
            UNROLL for (int part = 1; part < PARTS; part++)
                values[lane] = How::join(values[lane], cells[(lane * PARTS + part) * TEAMS + team]);
        }
        __syncthreads();
    }
}

// TEAM threads share a row. They hold it in registers, STEPS times their lanes, or else read it
// again in each sweep. Along a row, a thread's lanes are elements of one row; down columns, they
// are neighbouring rows, and so are a warp's threads.
//
// A split row is shared by several blocks, and takes a launch for each phase. Phase 2s sweeps stage
// s, and writes each slice's partial results. Phase 2s + 1 joins those in a fixed order.
//
// A block that walks takes every so many rows, and sums their columns too. Those sums are a slice of
// the carried nest, which so has no phase 0.
template <bool IS_COLUMNS, int LANES_, int TEAM, int STEPS, Sharing SHARING,
          unsigned long long ALIGNED_>
struct Teams {
    static constexpr int LANES = LANES_, SLOTS = STEPS ? STEPS : 1, TEAMS = BLOCK / TEAM;
    static constexpr int OWN_ROWS = IS_COLUMNS ? LANES : 1, RUN = LANES / OWN_ROWS;
    static constexpr bool HOLDS = STEPS > 0, WALKS = SHARING == WALKED;
    static constexpr bool IS_SPLIT = SHARING == SPLIT || SHARING == CARRIED;
    static constexpr unsigned long long ALIGNED = ALIGNED_;
    int team, member, phase;
    Index rows, row, slice, slices, first_team;
    bool is_real; // A team past the last row repeats that one, so that all reach each barrier.
    f64 *partials;

    INLINE Teams(Index block, Index rows, int phase, Index slices, f64 *partials)
        : phase(phase), rows(rows), slices(SHARING == WHOLE ? 1 : slices), partials(partials)
    {
        Index blocks = (rows / OWN_ROWS + TEAMS - 1) / TEAMS;

        team = IS_COLUMNS ? threadIdx.x % TEAMS : threadIdx.x / TEAM;
        member = IS_COLUMNS ? threadIdx.x / TEAMS : threadIdx.x % TEAM;
        slice = IS_SPLIT ? block / blocks : WALKS ? block : 0;
        move_to((IS_SPLIT ? block - slice * blocks : block) * TEAMS);
    }

    INLINE void move_to(Index first)
    {
        first_team = first;
        row = (first + team) * OWN_ROWS;
        is_real = row < rows;
        row = is_real ? row : rows - OWN_ROWS;
    }

    INLINE bool takes_another_row()
    {
        if (WALKS)
            move_to(first_team + slices * TEAMS);
        return WALKS && first_team < rows;
    }

    INLINE bool sweeps(int stage) { return !IS_SPLIT || phase == 2 * stage; }
    INLINE bool ends_with(int last_phase) { return IS_SPLIT && phase == last_phase; }
    // Whether this thread writes the results that a stage has for whole rows.
    INLINE bool leads(int stage)
    {
        return is_real && member == 0 &&
               (!IS_SPLIT || (slice == 0 && phase == (stage ? 2 * stage - 1 : 0)));
    }

    template <class Body> INLINE void sweep(int stage, Index count, Body body)
    {
        if (!sweeps(stage))
            return;
        if constexpr (HOLDS) {
            UNROLL for (int step = 0; step < STEPS; step++)
                if (Index at = (step * TEAM + member) * RUN; at < count)
                    body(at, step);
        } else {
            _Pragma("unroll 2") for (Index at = (slice * TEAM + member) * RUN; at < count;
                                     at += slices * TEAM * RUN)
                body(at, 0);
        }
    }

    // The first steps of a sweep.
    template <class Body> INLINE void look_ahead(int stage, Index count, Body body)
    {
        UNROLL for (int step = 0; step < (HOLDS ? STEPS : 4); step++) {
            Index at = (((IS_SPLIT ? step * slices + slice : step) * TEAM) + member) * RUN;

            if (sweeps(stage) && at < count)
                body(at);
        }
    }

    // One slice's results of a nest's reduction, which has so many.
    template <class T> INLINE T *results(f64 *all, int number, Index of, Index count)
    {
        return (T *)(all + i64(number) * (slices + 1) * count) + i64(of) * count;
    }

    // Ends the nest's reduction of that number, which was swept in that stage.
    template <class How, class T> INLINE void reduce(T (&values)[LANES], int number, int stage)
    {
        auto partial = [&](Index of, int lane) -> T & {
            return results<T>(partials, number, of, rows)[row + lane];
        };

        if (IS_SPLIT && phase > 2 * stage + 1) {
            EACH_OF(OWN_ROWS) values[lane] = partial(slices, lane);
            return;
        }
        if (!sweeps(stage)) {
            for (Index of = member; of < slices; of += TEAM)
                EACH_OF(OWN_ROWS) values[lane] = How::join(values[lane], partial(of, lane));
        }
        UNROLL for (int half = RUN / 2; half > 0; half /= 2)
            EACH_OF(half) values[lane] = How::join(values[lane], values[lane + half]);
        join_team<How, OWN_ROWS, TEAM, IS_COLUMNS>(values, team, member);
        if (IS_SPLIT && is_real && member == 0)
            EACH_OF(OWN_ROWS) partial(sweeps(stage) ? slice : slices, lane) = values[lane];
    }

    template <class How, class T> INLINE void start(T (&carried)[SLOTS][LANES])
    {
        UNROLL for (int step = 0; step < SLOTS; step++)
            EACH_OF(LANES) carried[step][lane] = How::start();
    }

    // Joins the teams' sums of the columns, and leaves them for the carried nest's reduction.
    template <class How, class T>
    INLINE void hand_over(T (&carried)[SLOTS][LANES], int number, f64 *all, Index columns)
    {
        constexpr int WIDTH = TEAM * LANES;
        T *cells = (T *)shared_memory, *own = results<T>(all, number, slice, columns);

        UNROLL for (int step = 0; step < (WALKS ? STEPS : 0); step++) {
            EACH_OF(LANES) cells[threadIdx.x * LANES + lane] = carried[step][lane];
            __syncthreads();
            for (int at = threadIdx.x; at < WIDTH && step * WIDTH + at < columns; at += BLOCK) {
                T total = cells[at];

                for (int other = 1; other < TEAMS; other++)
                    total = How::join(total, cells[other * WIDTH + at]);
                own[step * WIDTH + at] = total;
            }
            __syncthreads();
        }
    }
};

template <int LANES, int TEAM, int STEPS, Sharing SHARING, unsigned long long ALIGNED>
using Rows = Teams<false, LANES, TEAM, STEPS, SHARING, ALIGNED>;
template <int LANES, int TEAM, int STEPS, Sharing SHARING, unsigned long long ALIGNED>
using Columns = Teams<true, LANES, TEAM, STEPS, SHARING, ALIGNED>;
