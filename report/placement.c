/* Gives each box a row, and has igraph arrange the rows. Its layout is quadratic in places, so it
 * gets the drawing in pieces of bounded width and height. */
#include "ir/topology.h"
#include "report/diagram.h"

enum {
    MAX_ROW_BOXES = 12,
    MAX_ROW_LANES = 6,
    MAX_LANE_LENGTH = 40,
    MAX_PIECE_ROWS = 48,
    /* A box with this many consumers far below it serves the whole model, and gets no lane to them.
     */
    MANY_CONSUMERS = 3,
    FAR_ROWS = 5,
};

/* A box, or a lane where it passes a row. */
typedef struct {
    uint32_t box;
    int32_t *x;
} stop;

typedef struct {
    fp_diagram *diagram;
    fp_arena *arena;
    uint32_t *lanes_in; /* by row */

    /* The piece at hand. */
    FP_VEC(stop) stops;
    fp_id_vec layers;
    fp_edge_vec edges;
    FP_VEC(double) positions;
    uint32_t *last_stop; /* by box */
    uint32_t row_start;  /* the first stop of the last row */
} placer;

/* ---- Rows ------------------------------------------------------------------------------------ */

static fp_status sort_boxes(const fp_diagram *diagram, fp_arena *arena, uint32_t *order)
{
    fp_edge_vec edges = {0};

    for (uint32_t to = 0; to < diagram->box_count; to++) {
        fp_ids producers = fp_list(diagram->producers, to);

        for (uint32_t i = 0; i < producers.count; i++)
            FP_TRY(FP_PUSH(arena, &edges, ((fp_edge){producers.items[i], to})));
    }
    return fp_topological_order((fp_digraph){diagram->box_count, edges.items, edges.count}, order);
}

/* As early as it can run, then down to just above its first consumer. */
static void find_depths(const fp_diagram *diagram, const uint32_t *order, uint32_t *depth)
{
    for (uint32_t i = 0; i < diagram->box_count; i++) {
        fp_ids producers = fp_list(diagram->producers, order[i]);

        for (uint32_t p = 0; p < producers.count; p++)
            if (depth[producers.items[p]] >= depth[order[i]])
                depth[order[i]] = depth[producers.items[p]] + 1;
    }
    for (uint32_t i = diagram->box_count; i-- > 0;) {
        fp_ids consumers = fp_list(diagram->consumers, order[i]);

        for (uint32_t c = 0; c < consumers.count; c++)
            if (c == 0 || depth[consumers.items[c]] <= depth[order[i]])
                depth[order[i]] = depth[consumers.items[c]] - 1;
    }
}

static fp_status assign_rows(fp_diagram *diagram, fp_arena *arena)
{
    uint32_t count = diagram->box_count;
    uint32_t *order = FP_NEW(arena, uint32_t, count), *row_of = FP_NEW(arena, uint32_t, count);
    fp_lists levels;

    FP_TRY_ALLOC(order && row_of);
    FP_TRY(sort_boxes(diagram, arena, order));
    find_depths(diagram, order, row_of);
    FP_TRY(fp_lists_by_key(arena, (fp_ids){row_of, count}, count, &levels));
    for (uint32_t depth = 0; depth < count; depth++) {
        fp_ids level = fp_list(levels, depth);

        for (uint32_t i = 0; i < level.count; i++) {
            diagram->row_count += i % MAX_ROW_BOXES == 0;
            diagram->boxes[level.items[i]].row = row_of[level.items[i]] = diagram->row_count - 1;
        }
    }
    return fp_lists_by_key(arena, (fp_ids){row_of, count}, diagram->row_count, &diagram->rows);
}

/* ---- Lanes ----------------------------------------------------------------------------------- */

static uint32_t rows_between(const fp_diagram *diagram, uint32_t from, uint32_t to)
{
    return diagram->boxes[to].row - diagram->boxes[from].row - 1;
}

static fp_status add_lane(placer *p, uint32_t id)
{
    fp_box *box = &p->diagram->boxes[id];
    fp_ids consumers = fp_list(p->diagram->consumers, id);
    uint32_t *below = &p->lanes_in[box->row + 1], far = 0, room = 0;

    for (uint32_t i = 0; i < consumers.count; i++)
        far += rows_between(p->diagram, id, consumers.items[i]) >= FAR_ROWS;
    while (room < (far < MANY_CONSUMERS ? MAX_LANE_LENGTH : FAR_ROWS - 1) &&
           box->row + 1 + room < p->diagram->row_count && below[room] < MAX_ROW_LANES)
        room++;
    for (uint32_t i = 0; i < consumers.count; i++) {
        uint32_t length = rows_between(p->diagram, id, consumers.items[i]);

        if (length <= room && length > box->lane_length)
            box->lane_length = length;
    }
    for (uint32_t i = 0; i < box->lane_length; i++)
        below[i]++;
    box->lane = FP_NEW(p->arena, int32_t, box->lane_length);
    return box->lane ? FP_OK : FP_ERR_NOMEM;
}

/* ---- Positions within the rows --------------------------------------------------------------- */

static fp_status add_stop(placer *p, stop s, uint32_t layer)
{
    p->last_stop[s.box] = p->stops.count;
    FP_TRY(FP_PUSH(p->arena, &p->layers, layer));
    return FP_PUSH(p->arena, &p->stops, s);
}

/* Leads to the next stop, if the producer or its lane is in the row above. */
static fp_status lead_from(placer *p, uint32_t producer, uint32_t row)
{
    const fp_box *box = &p->diagram->boxes[producer];

    if (row > box->row + box->lane_length + 1)
        return FP_OK;
    return FP_PUSH(p->arena, &p->edges, ((fp_edge){p->last_stop[producer], p->stops.count}));
}

static fp_status add_row(placer *p, uint32_t row, uint32_t layer)
{
    fp_ids boxes = fp_list(p->diagram->rows, row);
    uint32_t above = p->row_start, start = p->stops.count;

    for (uint32_t i = 0; i < boxes.count; i++) {
        fp_ids producers = fp_list(p->diagram->producers, boxes.items[i]);

        for (uint32_t j = 0; j < producers.count; j++)
            FP_TRY(lead_from(p, producers.items[j], row));
        FP_TRY(add_stop(p, (stop){boxes.items[i], &p->diagram->boxes[boxes.items[i]].x}, layer));
    }
    for (; above < start; above++) {
        uint32_t id = p->stops.items[above].box;
        const fp_box *box = &p->diagram->boxes[id];

        if (row > box->row + box->lane_length)
            continue;
        FP_TRY(lead_from(p, id, row));
        FP_TRY(add_stop(p, (stop){id, &box->lane[row - box->row - 1]}, layer));
    }
    p->row_start = start;
    return FP_OK;
}

/* Centres the piece on its first row, so that a long drawing does not drift sideways. */
static fp_status arrange_piece(placer *p)
{
    uint32_t count = p->stops.count, width = 0;
    double sum = 0;

    FP_TRY(FP_EXTEND(p->arena, &p->positions, count));
    FP_TRY(fp_arrange_layers((fp_digraph){count, p->edges.items, p->edges.count}, p->layers.items,
                             p->positions.items));
    for (; width < count && p->layers.items[width] == 0; width++)
        sum += p->positions.items[width];
    for (uint32_t i = 0; i < count; i++)
        *p->stops.items[i].x = (int32_t)((p->positions.items[i] - sum / width) * FP_COLUMN_PITCH);
    return FP_OK;
}

/* The last row of a piece is the first of the next. */
static void start_piece(placer *p)
{
    uint32_t count = p->stops.count - p->row_start;

    for (uint32_t i = 0; i < count; i++) {
        p->stops.items[i] = p->stops.items[p->row_start + i];
        p->last_stop[p->stops.items[i].box] = i;
        p->layers.items[i] = 0;
    }
    p->stops.count = p->layers.count = count;
    p->edges.count = p->row_start = 0;
}

fp_status fp_place_boxes(fp_diagram *diagram, fp_arena *arena)
{
    placer p = {diagram, arena};

    FP_TRY(assign_rows(diagram, arena));
    p.lanes_in = FP_NEW(arena, uint32_t, diagram->row_count);
    p.last_stop = FP_NEW(arena, uint32_t, diagram->box_count);
    FP_TRY_ALLOC(p.lanes_in && p.last_stop);
    for (uint32_t box = 0; box < diagram->box_count; box++)
        FP_TRY(add_lane(&p, box));
    for (uint32_t row = 0, top = 0; row < diagram->row_count; row++) {
        FP_TRY(add_row(&p, row, row - top));

        bool is_waist = p.stops.count - p.row_start == 1;

        if (is_waist || row - top == MAX_PIECE_ROWS || row + 1 == diagram->row_count) {
            FP_TRY(arrange_piece(&p));
            start_piece(&p);
            top = row;
        }
    }
    return FP_OK;
}
