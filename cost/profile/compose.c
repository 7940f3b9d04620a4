/* Chooses the measurements that apply: of the right hardware, and local before community. */
#include <string.h>

#include <xxhash.h>

#include "base/names.h"
#include "cost/profile/fields.h"
#include "cost/profile/hardware.h"
#include "cost/profile/refine.h"
#include "cost/target_data.h"

typedef struct {
    fp_reading reading;
    const fp_target *target;
    const char *wanted; /* words of the device's name, or NULL for `host` */
    fp_hardware host;
    fp_refinement *refinement;
    bool for_onnx_runtime;
} composer;

/* One device's measurements in a profile. */
typedef struct {
    const fp_measurement *items;
    uint32_t count, usable;
} section;

/* The driver does not count: nothing here can tell which one a plan will run under. */
static bool is_wanted(const composer *c, const fp_hardware *hardware)
{
    if (c->wanted)
        return fp_same_name(c->wanted, FP_ANY_HARDWARE) ||
               fp_device_is_called(hardware->device, c->wanted);
    return fp_same_name(hardware->device, c->host.device) &&
           (!*hardware->architecture || fp_same_name(hardware->architecture, c->host.architecture));
}

/* `calibrate` times `cpu` and `onnx` in that runtime too, but a framework may claim those names. */
static bool is_of_onnx_runtime(const fp_device *device)
{
    return fp_same_name(device->backend, "ort") ||
           ((fp_same_name(device->backend, "cpu") || fp_same_name(device->backend, "onnx")) &&
            fp_device_is_called(device->hardware.driver, FP_ONNX_RUNTIME_DRIVER));
}

static section section_at(const fp_measurement_vec *all, uint32_t first)
{
    section found = {&all->items[first]};

    while (first + found.count < all->count &&
           found.items[found.count].device == found.items->device)
        found.usable += found.items[found.count++].samples >= FP_MIN_SAMPLES;
    return found;
}

static fp_status refuse(const composer *c, const char *path, const fp_device *device)
{
    const fp_hardware *theirs = &device->hardware;
    fp_error *error = c->reading.error;

    if (is_wanted(c, theirs))
        return fp_fail(error, FP_ERR_UNSUPPORTED,
                       "%s was measured for the backend '%s', and target '%s' is for '%s'; use the "
                       "--target that it was measured for",
                       path, device->backend, c->target->name, c->target->backend);
    if (c->wanted)
        return fp_fail(error, FP_ERR_UNSUPPORTED,
                       "%s was measured on other hardware: '%s', and the plan is for '%s'; to use "
                       "it anyway, add --hardware any",
                       path, theirs->device, c->wanted);
    return fp_fail(error, FP_ERR_UNSUPPORTED,
                   "%s was measured on other hardware: '%s' (%s), and this is '%s' (%s); name the "
                   "device to plan for with --hardware, or insist with --hardware any",
                   path, theirs->device, theirs->architecture, c->host.device,
                   c->host.architecture);
}

/* Of several that fit, as under two drivers, the one with the most cells. They do not mix. */
static fp_status choose_section(composer *c, const fp_profile *profile, section *best)
{
    const fp_measurement_vec *all = &profile->measurements;
    const fp_device *closest = NULL;
    uint32_t rivals = 0;

    *best = (section){0};
    for (uint32_t first = 0; first < all->count;) {
        section next = section_at(all, first);
        const fp_device *device = next.items->device;
        bool fits = is_wanted(c, &device->hardware);

        if (fits || !closest)
            closest = device;
        fits = fits && (c->for_onnx_runtime ? is_of_onnx_runtime(device)
                                            : fp_same_name(device->backend, c->target->backend));
        rivals += fits;
        if (fits && (!best->items || next.usable > best->usable))
            *best = next;
        first += next.count;
    }
    if (!best->items && closest)
        return refuse(c, c->reading.path, closest);
    if (best->items && rivals > 1)
        fp_reading_warn(&c->reading, "%u of its devices fit; using '%s' with '%s', the fullest",
                        rivals, best->items->device->hardware.device,
                        best->items->device->hardware.driver);
    if (best->usable == 0)
        fp_reading_warn(&c->reading,
                        "no cell has the %d samples that it needs, so this profile "
                        "changes nothing",
                        FP_MIN_SAMPLES);
    return FP_OK;
}

static fp_status add_landmark(composer *c, const fp_measurement *measured, uint32_t source)
{
    fp_refinement *r = c->refinement;
    fp_arena *arena = c->reading.arena;
    const fp_cell_key *key = &measured->cell.key;
    fp_landmark landmark = {
        measured, r->objective == FP_OBJECTIVE_P95 ? measured->p95_ns : measured->median_ns,
        fp_pool_intern(arena, &r->kinds, key, FP_KIND_BYTES), source};
    uint32_t id = fp_pool_intern(arena, &r->keys, key, sizeof *key);

    FP_TRY(fp_arena_status(arena));
    if (id == r->landmarks.count)
        return FP_PUSH(arena, &r->landmarks, landmark);
    if (source == FP_SOURCE_LOCAL || r->landmarks.items[id].source == source)
        r->landmarks.items[id] = landmark;
    return FP_OK;
}

static fp_status add_profile(composer *c, const char *path, const fp_profile *profile)
{
    section chosen;

    fp_reading_begin(&c->reading, path);
    FP_TRY(choose_section(c, profile, &chosen));
    for (uint32_t i = 0; i < chosen.count; i++)
        if (chosen.items[i].samples >= FP_MIN_SAMPLES)
            FP_TRY(add_landmark(c, &chosen.items[i],
                                profile->is_community ? FP_SOURCE_COMMUNITY : FP_SOURCE_LOCAL));
    return FP_OK;
}

/* Remembered prices are keyed by the digest, so it takes in all that a correction reads. */
static fp_status extend_digest(fp_arena *arena, fp_target *target)
{
    const fp_refinement *r = target->refinement;
    fp_text all = {.arena = arena};
    XXH128_canonical_t digest;

    fp_text_append(&all, (const char *)target->digest, sizeof target->digest);
    for (uint32_t i = 0; i < r->landmarks.count; i++) {
        const fp_landmark *landmark = &r->landmarks.items[i];
        const fp_workload *work = &landmark->measured->work;

        fp_text_format(&all, "%s %s %d %d %a %u", work->kind, fp_ops[work->op].name,
                       (int)work->work_class, (int)work->dtype, landmark->ns, landmark->source);
        for (const fp_work_field *field = fp_work_fields; field->name; field++)
            fp_text_append(&all, (const char *)work + field->offset, field->size);
    }
    FP_TRY(fp_text_status(&all));
    XXH128_canonicalFromHash(&digest, XXH3_128bits_withSeed(all.bytes, all.length, r->objective));
    memcpy(target->digest, digest.digest, sizeof target->digest);
    return FP_OK;
}

fp_status fp_read_profiles(fp_reading reading, const fp_profile_choice *choice,
                           fp_profiles *profiles)
{
    *profiles = (fp_profiles){reading, *choice};
    if (choice->count == 0)
        return FP_OK;
    profiles->items = FP_NEW(reading.arena, fp_profile, choice->count);
    FP_TRY_ALLOC(profiles->items);
    for (size_t i = 0; i < choice->count; i++)
        FP_TRY(fp_profile_read(&profiles->reading, choice->paths[i], &profiles->items[i]));
    return FP_OK;
}

bool fp_are_of_onnx_runtime(const fp_profiles *profiles)
{
    for (size_t i = 0; i < profiles->choice.count; i++) {
        const fp_measurement_vec *all = &profiles->items[i].measurements;
        uint32_t m = 0;

        while (m < all->count && !is_of_onnx_runtime(all->items[m].device))
            m++;
        if (m == all->count)
            return false;
    }
    return true;
}

fp_status fp_apply_profiles(const fp_profiles *profiles, const fp_target **target)
{
    const fp_profile_choice *choice = &profiles->choice;
    fp_arena *arena = profiles->reading.arena;

    if (choice->count == 0)
        return FP_OK;

    fp_target *refined = fp_arena_copy(arena, *target, 1, sizeof *refined);
    fp_text named = {.arena = arena};

    fp_text_add_tidy(&named, choice->hardware ? choice->hardware : "");

    composer c = {profiles->reading, *target,
                  choice->hardware ? fp_text_string(&named) : (*target)->hardware,
                  .refinement = FP_NEW(arena, fp_refinement, 1), profiles->for_onnx_runtime};

    FP_TRY_ALLOC(refined && c.refinement);
    *c.refinement = (fp_refinement){*target, choice->objective};
    FP_TRY(fp_complete_hardware(arena, &c.host));
    for (size_t i = 0; i < choice->count; i++)
        FP_TRY(add_profile(&c, choice->paths[i], &profiles->items[i]));
    if (c.refinement->landmarks.count == 0)
        return FP_OK;
    refined->refinement = c.refinement;
    *target = refined;
    return extend_digest(arena, refined);
}
