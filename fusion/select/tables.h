/* Dynamic programming over resources, which are eliminated one at a time.
 *
 * A table holds the best partial plan for each set of remaining resources that such a plan takes.
 * It waits for the first of those resources to come up. Eliminating a resource joins the tables
 * that wait for it with its own options, and forgets it. Parts of the graph that have not met keep
 * separate tables, so their states add up and do not multiply.
 *
 * Two plans conflict if both hold a resource, unless it is a flag, which any number may raise.
 * Every function gives FP_ERR_LIMIT when the steps or the room run out; the tables are then void.
 */
#ifndef FP_FUSION_SELECT_TABLES_H
#define FP_FUSION_SELECT_TABLES_H

#include "fusion/select/recycler.h"
#include "fusion/select/trail.h"

enum { FP_SLOT_COUNT = 128 };

/* A set of resources, by their slots in one table. */
typedef struct {
    uint64_t words[FP_SLOT_COUNT / 64];
} fp_slots;

typedef struct {
    fp_slots held;
    uint64_t saving;
    uint32_t trail;
    uint32_t other_trail; /* while a join is under way */
} fp_state;

typedef FP_VEC(fp_state) fp_state_vec;
typedef struct fp_table fp_table;

typedef struct {
    fp_table *waiting;
    uint32_t rank; /* its place in the order of elimination */
    uint32_t slot; /* valid if the scope has it there */
} fp_resource;

typedef struct {
    fp_arena *arena;
    fp_recycler *blocks;
    fp_trails trails;
    FP_VEC(fp_resource) resources;
    uint32_t first_flag;
    uint64_t steps_left;
    size_t room; /* for the states of waiting tables */

    /* The elimination under way. Slot 0 is the resource that goes. */
    uint32_t scope[FP_SLOT_COUNT], scope_count;
    fp_slots flags;
    fp_state_vec work, options, joined;
    fp_id_vec buckets; /* a hash table over `joined` */
} fp_tables;

fp_tables fp_tables_make(fp_recycler *blocks, const fp_offer_index *index);
/* Starts a problem whose resources go in the order of `sequence`. */
fp_status fp_tables_reset(fp_tables *tables, fp_ids sequence, uint32_t first_flag);

/* Starts to eliminate `resource`. */
fp_status fp_tables_open(fp_tables *tables, uint32_t resource);
/* Adds to the options, of which a plan must take exactly one. `offer` may be FP_NONE. */
fp_status fp_tables_add_option(fp_tables *tables, uint64_t saving, uint32_t offer);
/* Makes the latest option hold more resources. */
fp_status fp_tables_hold(fp_tables *tables, fp_ids resources);
/* Applies the options, making way for others. */
fp_status fp_tables_choose(fp_tables *tables);
/* Applies the options and forgets the resource. Here an option that holds it needs it free, flag or
 * not. Offers that nothing can displace any more are entered in `picks`. */
fp_status fp_tables_close(fp_tables *tables, uint32_t *picks);

#endif
