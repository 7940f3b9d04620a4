// Which thread takes which elements. The launcher defines BLOCK, SHARED_BYTES, Index, Unsigned,
// and for each nest the arguments of one of these templates; see layout.h.

__shared__ Piece<16> shared_memory[(SHARED_BYTES + 15) / 16];

#define EACH EACH_OF(V)
#define IS_ALIGNED(buffer) bool(Nest::ALIGNED >> (buffer) & 1)

// Divides `index` by `extent`, and returns the remainder.
INLINE Index take_digit(Index &index, Index extent)
{
    Index whole = index;

    index = Unsigned(whole) / Unsigned(extent);
    return whole - index * extent;
}

template <int LANES_, int TEAM, int STEPS, bool IS_SPLIT, unsigned long long ALIGNED_>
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
template <int LANES_, int WIDTH, int HEIGHT, bool IS_SPLIT, unsigned long long ALIGNED_>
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

// TEAM threads share a row. They hold it in registers, STEPS times their lanes, or else read it
// again in each sweep. Along a row, a thread's lanes are elements of one row; down columns, they
// are neighbouring rows, and so are a warp's threads.
//
// A split row is shared by several blocks, and takes a launch for each phase. Phase 2s sweeps stage
// s, and writes each slice's partial results. Phase 2s + 1 joins those in a fixed order.
template <bool IS_COLUMNS, int LANES_, int TEAM, int STEPS, bool IS_SPLIT,
          unsigned long long ALIGNED_>
struct Teams {
    static constexpr int LANES = LANES_, SLOTS = STEPS ? STEPS : 1, TEAMS = BLOCK / TEAM;
    static constexpr int OWN_ROWS = IS_COLUMNS ? LANES : 1, RUN = LANES / OWN_ROWS;
    static constexpr bool HOLDS = STEPS > 0;
    static constexpr unsigned long long ALIGNED = ALIGNED_;
    int team, member, phase;
    Index rows, row, slice, slices;
    bool is_real; // A team past the last row repeats that one, so that all reach each barrier.
    f64 *partials;

    INLINE Teams(Index block, Index rows, int phase, Index slices, f64 *partials)
        : phase(phase), rows(rows), slices(IS_SPLIT ? slices : 1), partials(partials)
    {
        Index blocks = (rows / OWN_ROWS + TEAMS - 1) / TEAMS;

        team = IS_COLUMNS ? threadIdx.x % TEAMS : threadIdx.x / TEAM;
        member = IS_COLUMNS ? threadIdx.x / TEAMS : threadIdx.x % TEAM;
        slice = IS_SPLIT ? block / blocks : 0;
        row = ((block - slice * blocks) * TEAMS + team) * OWN_ROWS;
        is_real = row < rows;
        row = is_real ? row : rows - OWN_ROWS;
    }

    INLINE bool sweeps(int stage) { return !IS_SPLIT || phase == 2 * stage; }
    INLINE bool ends_with(int last_phase) { return IS_SPLIT && phase == last_phase; }
    // Whether this thread writes the results that a stage has for whole rows.
    INLINE bool leads(int stage)
    {
        return is_real && member == 0 && slice == 0 &&
               (!IS_SPLIT || phase == (stage ? 2 * stage - 1 : 0));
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

    // Leaves each row's total with every member of its team.
    template <class How, class T> INLINE void join_team(T (&values)[LANES])
    {
        constexpr int APART = IS_COLUMNS ? TEAMS : 1; // threads from one member to the next
        constexpr int IN_WARP = APART >= 32 ? 1 : TEAM * APART > 32 ? 32 / APART : TEAM;
        constexpr int PARTS = TEAM / IN_WARP;
        T *cells = (T *)shared_memory;

        EACH_OF(OWN_ROWS) {
            UNROLL for (int bit = 1; bit < IN_WARP; bit *= 2)
                values[lane] =
                    How::join(values[lane], __shfl_xor_sync(~0u, values[lane], bit * APART));
        }
        if constexpr (PARTS > 1) {
            if (member % IN_WARP == 0)
                EACH_OF(OWN_ROWS) cells[(lane * PARTS + member / IN_WARP) * TEAMS + team] = values[lane];
            __syncthreads();
            EACH_OF(OWN_ROWS) {
                values[lane] = cells[lane * PARTS * TEAMS + team];
                UNROLL for (int part = 1; part < PARTS; part++)
                    values[lane] = How::join(values[lane], cells[(lane * PARTS + part) * TEAMS + team]);
            }
            __syncthreads();
        }
    }

    // Ends the nest's reduction of that number, which was swept in that stage.
    template <class How, class T> INLINE void reduce(T (&values)[LANES], int number, int stage)
    {
        auto partial = [&](Index of, int lane) -> T & {
            return ((T *)(partials + i64(number) * (slices + 1) * rows))[i64(of) * rows + row + lane];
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
        join_team<How>(values);
        if (IS_SPLIT && is_real && member == 0)
            EACH_OF(OWN_ROWS) partial(sweeps(stage) ? slice : slices, lane) = values[lane];
    }
};

template <int LANES, int TEAM, int STEPS, bool IS_SPLIT, unsigned long long ALIGNED>
using Rows = Teams<false, LANES, TEAM, STEPS, IS_SPLIT, ALIGNED>;
template <int LANES, int TEAM, int STEPS, bool IS_SPLIT, unsigned long long ALIGNED>
using Columns = Teams<true, LANES, TEAM, STEPS, IS_SPLIT, ALIGNED>;
