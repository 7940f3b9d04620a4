/* Writes a model and its data file.
 *
 * Two files cannot be replaced at once. So the data goes under a name that nothing uses, the model
 * that names it replaces the old one, and only then does the old data go. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "formats/onnx/onnx.h"
#include "formats/onnx/write/writer.h"

/* Protobuf's limit. */
#define LARGEST_MODEL ((uint64_t)INT32_MAX)

/* Starts each of our data files, so that one of anyone else's is never removed. */
static const char data_signature[] = "fuseplan weights 1\n";

static fp_status start(onnx_writer *w, const fp_model *model, const char *weight_folder)
{
    for (w->loaded = w->model = model; w->loaded->parent;)
        w->loaded = w->loaded->parent;
    w->folders = (fp_weight_folders){
        fp_onnx_window(w->loaded).mapped.bytes ? w->loaded->name : NULL, weight_folder};
    if (w->loaded->is_onnx)
        return FP_OK;
    return fp_fail(w->error, FP_ERR_UNSUPPORTED,
                   "only a model that was read from ONNX can be written as ONNX; write the text IR "
                   "instead, as with -o OUT.fp");
}

static fp_status check_size(const onnx_writer *w, const char *advice)
{
    if (fp_draft_size(&w->file) <= LARGEST_MODEL)
        return FP_OK;
    return fp_fail(w->error, FP_ERR_TOO_LARGE,
                   "too_large: the model takes %" PRIu64 " bytes, and ONNX allows less than 2 GiB "
                   "in one piece; %s",
                   fp_draft_size(&w->file), advice);
}

static fp_status write_draft(const onnx_writer *w, const onnx_draft *draft, fp_outlet *out)
{
    return fp_draft_write(draft, &w->folders, w->window, out, w->error);
}

static fp_status check_one_piece(const onnx_writer *w)
{
    return check_size(w, "save it to a regular file, so that its weights can go beside it");
}

static fp_status write_to_sink(onnx_writer *w, const fp_sink *sink)
{
    fp_outlet out = {sink};

    FP_TRY(fp_onnx_draft_model(w));
    FP_TRY(check_one_piece(w));
    return fp_outlet_close(&out, write_draft(w, &w->file, &out), w->error);
}

static fp_status save_one_file(const onnx_writer *w, const char *path, fp_batch *batch)
{
    FP_TRY(check_one_piece(w));
    return write_draft(w, &w->file, fp_batch_add(batch, path, FP_REPLACE_FILE));
}

/* The model replaces a link, and not its target, which lies apart from the data. */
static fp_status save_two_files(const onnx_writer *w, const char *path, const char *data_path,
                                fp_batch *batch)
{
    fp_outlet *data = fp_batch_add(batch, data_path, FP_REPLACE_NOTHING);

    FP_TRY(write_draft(w, &w->file, fp_batch_add(batch, path, FP_REPLACE_NAME)));
    return write_draft(w, &w->data, data);
}

/* OUT.data, or else OUT.1.data and so on. NULL when out of memory. */
static const char *unused_data_path(fp_arena *arena, const char *path)
{
    const char *data_path = fp_arena_format(arena, "%s.data", path);
    struct stat facts;

    for (unsigned number = 1; data_path && lstat(data_path, &facts) == 0; number++)
        data_path = fp_arena_format(arena, "%s.%u.data", path, number);
    return data_path;
}

static fp_status save_with_data(const onnx_writer *first, const char *path, fp_batch *batch)
{
    const char *data_path = unused_data_path(first->arena, path);

    FP_TRY_ALLOC(data_path);

    onnx_writer w = {first->model,
                     first->loaded,
                     first->folders,
                     data_path + fp_folder_length(data_path),
                     first->arena,
                     first->error,
                     .data = {{first->arena}}};

    fp_text_add(&w.data.own, data_signature);
    FP_TRY(fp_onnx_draft_model(&w));
    FP_TRY(check_size(&w, "export it with its weights as initializers in raw_data"));
    return save_two_files(&w, path, data_path, batch);
}

static bool is_same_file(const struct stat *facts, const char *path)
{
    struct stat other;

    return path && stat(path, &other) == 0 && other.st_dev == facts->st_dev &&
           other.st_ino == facts->st_ino;
}

static bool has_signature(const char *model_path, const char *location)
{
    char start[sizeof data_signature - 1];
    fp_payload payload = {.size = sizeof start, .location = location};

    return fp_external_read(model_path, &payload, start, NULL) == FP_OK &&
           memcmp(start, data_signature, sizeof start) == 0;
}

/* Whether unused_data_path could have chosen this name. */
static bool is_data_name(const char *location, const char *model_name)
{
    size_t length = strlen(model_name);

    if (strncmp(location, model_name, length) != 0 || location[length] != '.')
        return false;

    const char *rest = location + length;
    size_t digits = strspn(rest + 1, "0123456789");

    return strcmp(rest + (digits ? digits + 1 : 0), ".data") == 0;
}

static bool source_names(const onnx_writer *w, const char *location)
{
    fp_wire source = fp_wire_over(w->loaded->source, &(fp_wire_fault){0});

    /* A weight that was folded is no longer among those that are copied. */
    return fp_onnx_pool_has(&w->locations, (fp_blob){location, strlen(location)}) ||
           fp_blob_is(fp_onnx_first_location(source), location);
}

/* The data file that was written for the model now at `path`, if nothing else is known to need it.
 * Else NULL. */
static const char *own_data_path(const onnx_writer *w, const char *path)
{
    size_t folder = fp_folder_length(path);
    struct stat old;
    fp_file file;

    if (lstat(path, &old) != 0 || !S_ISREG(old.st_mode) || old.st_nlink > 1 ||
        fp_file_open(w->arena, path, &file, NULL) != FP_OK)
        return NULL;

    fp_blob first = fp_onnx_first_location(fp_wire_over(file.contents, &(fp_wire_fault){0}));
    const char *location = fp_arena_string(w->arena, first.bytes, first.size);

    if (file.release)
        file.release(file.contents);
    if (!location || !is_data_name(location, path + folder) || !has_signature(path, location))
        return NULL;
    /* The input may be a copy of the old model. */
    if (!is_same_file(&old, w->folders.model_path) && source_names(w, location))
        return NULL;
    return fp_arena_format(w->arena, "%.*s%s", (int)folder, path, location);
}

static fp_status save(onnx_writer *w, const char *path, fp_batch *batch)
{
    FP_TRY(fp_onnx_draft_model(w));

    const char *stale = own_data_path(w, path);
    bool wants_data = w->has_external_weights || fp_draft_size(&w->file) > LARGEST_MODEL;

    FP_TRY(fp_arena_status(w->arena));
    snprintf(batch->obsolete, sizeof batch->obsolete, "%s", stale ? stale : "");
    return wants_data && !fp_is_stream(path) ? save_with_data(w, path, batch)
                                             : save_one_file(w, path, batch);
}

fp_status fp_onnx_write(const fp_model *model, const fp_onnx_destination *to, fp_error *error)
{
    onnx_writer w = {.arena = to->arena, .error = error};

    FP_TRY(start(&w, model, to->weight_folder));
    return to->path ? save(&w, to->path, to->batch) : write_to_sink(&w, to->sink);
}
