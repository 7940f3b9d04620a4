// Attention for a few queries, which takes as long as reading the keys and the values does.

// A tensor of [batch, heads, positions, elements].
template <bool IS_ALIGNED, class T> struct Heads {
    T *first;
    Index strides[4];

    INLINE T *at(Index batch, Index head, Index position, Index element) const
    {
        return first + (batch * strides[0] + head * strides[1] + position * strides[2] +
                        element * strides[3]);
    }
};

struct NoMask {};

INLINE f32 hidden() { return same_bits<f32>(0xff800000); }
template <class T> INLINE f32 bias_of(T x) { return number(x); }
INLINE f32 bias_of(flag is_seen) { return is_seen ? 0 : hidden(); }

template <class T> INLINE f32 masked(f32 score, Heads<false, T> mask, Index batch, Index head,
                                     Index query, Index key)
{
    return score + bias_of(*mask.at(batch, head, query, key));
}
INLINE f32 masked(f32 score, NoMask, Index, Index, Index, Index) { return score; }

// COPIES heads of QUERIES each share a head of keys. A block takes a BUNDLE of those queries, and
// a slice of the keys. TEAM threads share a key, and each team keeps a running softmax: the peak of
// its scores, and its sums of weights and of weighted values, which are relative to that peak.
//
// If there are several slices, phase 0 writes each one's softmax, and phase 1 joins them.
template <int COPIES, int QUERIES, int BUNDLE, int WIDTH, int VALUE_WIDTH, int KEYS, int LANES,
          int TEAM, int STEPS, Sharing SHARING, unsigned long long ALIGNED_>
struct Attention {
    static constexpr unsigned long long ALIGNED = ALIGNED_;
    static constexpr int TEAMS = BLOCK / TEAM, OWN = STEPS * LANES, ALL = COPIES * QUERIES;
    static constexpr int PEAK = VALUE_WIDTH, TOTAL = PEAK + 1, RECORD = TOTAL + 1;
    int team, member, phase;
    Index row, slice, slices, batch, head, bundle;
    f32 *records;
    f32 peaks[BUNDLE], totals[BUNDLE], sums[BUNDLE][OWN];

    INLINE Attention(Index block, Index rows, int phase, Index slices, f64 *partials, Index heads)
        : team(threadIdx.x / TEAM), member(threadIdx.x % TEAM), phase(phase), slice(block),
          slices(SHARING == SPLIT ? slices : 1), records((f32 *)partials)
    {
        batch = row = take_digit(slice, rows);
        bundle = take_digit(batch, (ALL + BUNDLE - 1) / BUNDLE);
        head = take_digit(batch, heads);
        UNROLL for (int q = 0; q < BUNDLE; q++) {
            peaks[q] = same_bits<f32>(0xff7fffff); // Finite, so that a hidden key's weight is 0.
            totals[q] = 0;
            EACH_OF(OWN) sums[q][lane] = 0;
        }
    }

    // The last bundle may have places to spare, which repeat the last query.
    INLINE bool is_real(int q) { return ALL % BUNDLE == 0 || bundle * BUNDLE + q < ALL; }
    INLINE Index place(int q) { return is_real(q) ? bundle * BUNDLE + q : ALL - 1; }
    INLINE Index head_of(int q) { return head * COPIES + place(q) / QUERIES; }
    INLINE Index position_of(int q) { return place(q) % QUERIES; }
    INLINE int element(int own) { return (own / LANES * TEAM + member) * LANES + own % LANES; }

    INLINE f32 *record(Index of, int q)
    {
        return records + ((i64(row) * slices + of) * BUNDLE + q) * RECORD;
    }

    // This thread's part of a vector of COUNT elements. What is not there is 0.
    template <int COUNT, bool IS_ALIGNED, class T>
    INLINE void fetch(f32 (&to)[OWN], Heads<IS_ALIGNED, const T> from, Index of_head,
                      Index position, bool exists)
    {
        UNROLL for (int own = 0; own < OWN; own += LANES) {
            T lanes[LANES] = {};

            if (exists && element(own) < COUNT)
                load<IS_ALIGNED>(lanes, from.at(batch, of_head, position, element(own)));
            EACH_OF(LANES) to[own + lane] = number(lanes[lane]);
        }
    }

    INLINE void raise_peak(int q, f32 peak)
    {
        f32 factor = expf(peaks[q] - peak);

        peaks[q] = peak;
        totals[q] *= factor;
        EACH_OF(OWN) sums[q][lane] *= factor;
    }

    INLINE void add(int q, f32 score, f32 total, const f32 (&values)[OWN])
    {
        f32 weight = expf(score - peaks[q]);

        totals[q] = fmaf(weight, total, totals[q]);
        EACH_OF(OWN) sums[q][lane] = fmaf(weight, values[lane], sums[q][lane]);
    }

    template <class Q, class K, class V, class Mask>
    INLINE void sweep(Index length, f32 scale, Q all_queries, K all_keys, V all_values, Mask mask)
    {
        f32 queries[BUNDLE][OWN];

        if (SHARING == SPLIT && phase == 1)
            return take_slices();
        UNROLL for (int q = 0; q < BUNDLE; q++)
            fetch<WIDTH>(queries[q], all_queries, head_of(q), position_of(q), true);
        for (Index first = slice * KEYS * TEAMS; first < length; first += slices * KEYS * TEAMS) {
            f32 keys[KEYS][OWN], values[KEYS][OWN];
            auto key = [&](int k) { return first + k * TEAMS + team; };

            UNROLL for (int k = 0; k < KEYS; k++) {
                fetch<WIDTH>(keys[k], all_keys, head, key(k), key(k) < length);
                fetch<VALUE_WIDTH>(values[k], all_values, head, key(k), key(k) < length);
            }
            UNROLL for (int q = 0; q < BUNDLE; q++) {
                f32 scores[KEYS] = {}, peak = peaks[q];

                UNROLL for (int k = 0; k < KEYS; k++)
                    EACH_OF(OWN) scores[k] = fmaf(queries[q][lane], keys[k][lane], scores[k]);
                join_team<reduce_sum, KEYS, TEAM, false>(scores, team, member);
                UNROLL for (int k = 0; k < KEYS; k++) {
                    scores[k] = key(k) < length ? masked(scores[k] * scale, mask, batch, head_of(q),
                                                         position_of(q), key(k))
                                                : hidden();
                    peak = fmaxf(peak, scores[k]);
                }
                raise_peak(q, peak);
                UNROLL for (int k = 0; k < KEYS; k++)
                    add(q, scores[k], 1, values[k]);
            }
        }
    }

    INLINE void take_slices()
    {
        for (Index of = team; of < slices; of += TEAMS) {
            UNROLL for (int q = 0; q < BUNDLE; q++) {
                const f32 *from = record(of, q);
                f32 values[OWN];

                EACH_OF(OWN) values[lane] = element(lane) < VALUE_WIDTH ? from[element(lane)] : 0;
                raise_peak(q, fmaxf(peaks[q], from[PEAK]));
                add(q, from[PEAK], from[TOTAL], values);
            }
        }
    }

    INLINE void join_teams()
    {
        f32 highest[BUNDLE];

        EACH_OF(BUNDLE) highest[lane] = peaks[lane];
        join_team<reduce_peak, BUNDLE, TEAMS, true>(highest, member, team);
        UNROLL for (int q = 0; q < BUNDLE; q++) {
            raise_peak(q, highest[q]);
            join_team<reduce_sum, OWN, TEAMS, true>(sums[q], member, team);
        }
        join_team<reduce_sum, BUNDLE, TEAMS, true>(totals, member, team);
    }

    // A query that sees a key has a total of 1 or more. One that sees none gives 0 or else NaN.
    template <bool IS_ALIGNED, class T>
    INLINE void finish(Heads<IS_ALIGNED, T> results, bool blind_gives_zero)
    {
        join_teams();
        if (team > 0)
            return;
        UNROLL for (int q = 0; q < BUNDLE; q++) {
            if (SHARING == SPLIT && phase == 0) {
                f32 *to = record(slice, q);

                EACH_OF(OWN) if (element(lane) < VALUE_WIDTH) to[element(lane)] = sums[q][lane];
                if (member == 0)
                    to[PEAK] = peaks[q], to[TOTAL] = totals[q];
                continue;
            }

            f32 total = blind_gives_zero ? do_at_least(totals[q], 1.f) : totals[q];

            UNROLL for (int own = 0; own < OWN; own += LANES) {
                T lanes[LANES];

                EACH_OF(LANES) lanes[lane] = do_cast<T>(sums[q][own + lane] / total);
                if (is_real(q) && element(own) < VALUE_WIDTH)
                    store<IS_ALIGNED, LANES>(
                        results.at(batch, head_of(q), position_of(q), element(own)), lanes);
            }
        }
    }
};
